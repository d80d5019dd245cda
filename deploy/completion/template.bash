# shellcheck shell=bash
# Completes PROGRAM. The build fills in its commands and options, from the table that it parses by.

_PROGRAM_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

#if commands
# Offers the indexes of the server that the options on the line name.
_PROGRAM_indexes() {
    local option server=() connection=()
    for option in "${given[@]}"; do
        case $option in
        --server=*) server=("$option") ;; # of several replicas, any one knows the names
        --token-file=* | --tls* | --no-tls) connection+=("$option") ;;
        esac
    done
    # compgen expands its words, so let through only what an index can be called.
    _PROGRAM_offer "$("$1" "${server[@]}" "${connection[@]}" --timeout 1 --retry-time 0 list \
        2>/dev/null | sed -nE '1!s/^([[:alnum:]_.-]+) .*/\1/p')"
}

_PROGRAM_operand() {
    local commands=(
        #commands
    )
    local i names='' kinds=()
    for ((i = 0; i < ${#commands[@]}; i += 3)); do
        names+=" ${commands[i]}"
        [[ ${commands[i]} == "${operands[0]-}" ]] && read -ra kinds <<<"${commands[i + 1]}"
    done
    [[ ${given[*]} == *--points=* ]] && kinds=("${kinds[@]:1}") # it stands for NAME
    if ((${#operands[@]} == 0)); then
        _PROGRAM_offer "$names"
    elif [[ ${kinds[${#operands[@]} - 1]-} == NAME ]]; then
        _PROGRAM_indexes "$1"
    elif [[ ${kinds[${#operands[@]} - 1]-} == FILE ]]; then
        _filedir
    fi
}

#endif
_PROGRAM() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return

    local options=(
        #options
    )
    local -A commands_of=() value_of=() choices_of=()
    local i word given=() operands=() names=''
    for ((i = 0; i < ${#options[@]}; i += 7)); do
        word=${options[i]}
        commands_of[$word]=${options[i + 1]}
        value_of[$word]=${options[i + 2]}
        choices_of[$word]=${options[i + 3]}
    done

    for ((i = 1; i < cword; i++)); do
        word=${words[i]}
        if [[ $word != -?* ]]; then
            operands+=("$word")
        elif [[ ${value_of[$word]-} ]]; then
            given+=("$word=${words[++i]}")
        else
            given+=("$word")
        fi
    done

    if [[ $split == true ]] || ((i > cword)); then
        case ${value_of[$prev]-} in
        FILE) _filedir ;;
        DIR) _filedir -d ;;
        *) _PROGRAM_offer "${choices_of[$prev]-}" ;;
        esac
    #if commands
    elif [[ $cur != -* ]]; then
        _PROGRAM_operand "$1"
    #endif
    else
        for word in "${!commands_of[@]}"; do
            [[ ${commands_of[$word]} == *" ${operands[0]:--} "* ]] && names+=" $word"
        done
        _PROGRAM_offer "$names"
    fi
}

complete -F _PROGRAM PROGRAM
