#compdef knnd
# The options, and which of them take a value, come from knnd --help.

local -aU specs
local entry option value

for entry in ${(f)"$($words[1] --help 2>/dev/null | grep -oE -- ' --[a-z][a-z-]*( [A-Z][A-Z:]*)?')"}; do
    read -r option value <<<$entry
    case $option:$value in
    --device:*) specs+="*$option=:device:(auto gpu cpu)" ;;
    --anonymous:*) specs+="$option=:right:(none query admin)" ;;
    *:FILE) specs+="$option=:file:_files" ;;
    *:DIR) specs+="$option=:folder:_files -/" ;;
    *:?*) specs+="*$option=:${value//:/\\:}: " ;;
    *) specs+=$option ;;
    esac
done
_arguments $specs
