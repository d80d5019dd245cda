#compdef PROGRAM
# The build fills in the commands and options, from the table that PROGRAM parses by.

local command=-
local -a specs operands

#if commands
# Offers the indexes of the server that the options on the line name.
_PROGRAM_indexes() {
    local -a connection names expl
    local option
    for option in ${(k)opt_args[(I)--(token-file|tls*|no-tls)]}; do
        connection+="$option${opt_args[$option]:+=${(Q)opt_args[$option]}}"
    done
    # Of several replicas, any one knows the names.
    local last=$words[(I)--server(|=*)]
    if [[ $words[last] == --server ]]; then
        connection+="--server=${(Q)words[last+1]}"
    elif (( last )); then
        connection+=${(Q)words[last]}
    fi
    names=(${${(f)"$($words[1] $connection --timeout 1 --retry-time 0 list 2>/dev/null)"}%% *})
    _wanted indexes expl index compadd -- ${names:1}
}

local -a summaries commands=(
    #commands
)
local -A usages
local name usage summary
for name usage summary in "$commands[@]"; do
    summaries+="$name:$summary"
    usages[$name]=$usage
done

local -a earlier=($words[2,CURRENT-1]) known=(${(k)usages})
local -a named=(${earlier:*known})
command=${named[1]:--}
operands=(': :{_describe command summaries}')
# --points stands for NAME.
[[ $usages[$command] == NAME* ]] && (( ! $words[(I)--points(|=*)] )) &&
    operands+=': :_PROGRAM_indexes'
[[ $usages[$command] == *FILE* ]] && operands+=':file:_files'

#endif
local -a table=(
    #options
)
local option takers value choices repeats excluded help spec action
for option takers value choices repeats excluded help in "$table[@]"; do
    [[ $takers == *" $command "* ]] || continue
    [[ $repeats == *" $command "* ]] && spec="*$option" || spec="(${excluded# })$option"
    case $value:$choices in
    :) action= ;;
    FILE:) action=_files ;;
    DIR:) action='_files -/' ;;
    *:) action=' ' ;;
    *) action="{compadd -M 'm\\:{a-z}={A-Z}' -- $choices}" ;;
    esac
    if [[ -n $value ]]; then
        [[ $option == --* ]] && spec+== || spec+=+
    fi
    specs+="${spec}[${help//\]/\\]}]${value:+:${value//:/\\:}:$action}"
done
_arguments $specs $operands
