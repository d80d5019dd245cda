# shellcheck shell=bash
# Completes knnd. The options, and which of them take a value, come from its --help.

_knnd() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s || return
    local help choices=
    help=$("$1" --help 2>/dev/null)

    if [[ $prev == --device ]]; then
        choices='auto gpu cpu'
    elif [[ $prev == --anonymous ]]; then
        choices='none query admin'
    elif [[ $prev == --* && $help == *" $prev FILE"* ]]; then
        _filedir
    elif [[ $prev == --* && $help == *" $prev DIR"* ]]; then
        _filedir -d
    elif [[ $prev != --* || $help != *" $prev "[[:upper:]]* ]]; then
        choices=$(grep -oE -- '--[a-z][a-z-]*' <<<"$help")
    fi
    [[ -z $choices ]] || mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

complete -F _knnd knnd
