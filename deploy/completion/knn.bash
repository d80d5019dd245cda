# shellcheck shell=bash
# Completes knn. An option that ends in = takes a value.

_knn_connecting='--server= --timeout= --token-file= --tls --tls-ca= --tls-certificate= --tls-key=
    --tls-name= --no-tls'

_knn_options() {
    local hints='--columns= --column-units= --allow-rounding --format= --hdu= --encoding= --header
        --no-header --delimiter= --decimal= --ignore-lines= --no-quotes --comments --no-comments
        --count-empty-rows'
    local reading="$hints --id-column= --metric= --box= --dtype= --skip-invalid --gram= --ignore-case"
    local loading="$reading --points= ${hints//--/--points-}"
    local searching="$loading --unit="
    local answering="$searching --self -o= --output="
    local ids='--ids-only --row-numbers' bins='--edges= --bins= --log'

    echo "--help --version $_knn_connecting"
    [[ $1 == bench ]] || echo --retry-time=
    case $1 in
    list | info | drop | stats) echo --json ;;
    load) echo "$reading --json" ;;
    query) echo "$answering $ids --keep= -k= --max-distance= --kth --out-ids= --out-distances=" ;;
    radius) echo "$answering $ids --keep= -r= --radius-column= --count" ;;
    pairs) echo "$answering $bins" ;;
    histogram) echo "$loading $bins --column= --where= -o= --output=" ;;
    match)
        echo "$loading -k= --tolerance= --weights= --candidates= --row-numbers --keep= -o= --output="
        ;;
    bench)
        echo "$searching $ids $bins -k= -r= --count --connections= --request-size= --rate="
        echo --seconds= --verify= --json
        ;;
    esac
}

# Whether the option $1 is one of the options $2 that take a value.
_knn_takes_value() {
    [[ " $2 " == *[[:space:]]"$1"=[[:space:]]* ]]
}

_knn_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_knn() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return

    local i word options operands=() connection=() server='' has_name=yes
    options=$(_knn_options)
    for ((i = 1; i < cword; i++)); do
        word=${words[i]}
        if [[ $word != -?* ]]; then
            operands+=("$word")
            options=$(_knn_options "${operands[0]}")
            continue
        fi
        _knn_takes_value "$word" "$options" && word+="=${words[++i]}"
        [[ $word == --points=* ]] && has_name=
        if [[ $word == --server=* ]]; then
            server=$word # of several replicas, any one knows the names
        elif [[ $_knn_connecting == *"${word%%=*}"* && $word == --* ]]; then
            connection+=("$word")
        fi
    done

    if _knn_takes_value "$prev" "$options" && { [[ $split == true ]] || ((i > cword)); }; then
        case $prev in
        --metric) _knn_offer 'euclidean manhattan chebyshev cosine sphere match' ;;
        --dtype) _knn_offer 'f32 f64 i64 tokens text' ;;
        --unit) _knn_offer 'deg arcmin arcsec km m' ;;
        --format | --points-format) _knn_offer 'csv xyz fvecs ivecs bvecs fbin ibin u8bin i8bin' ;;
        --encoding | --points-encoding) _knn_offer "$(iconv -l | tr -d /)" ;;
        --delimiter | --points-delimiter) _knn_offer 'comma semicolon tab space' ;;
        --decimal | --points-decimal) _knn_offer 'point comma' ;;
        -o | --out* | --points | --verify | --token-file | --tls-c* | --tls-key) _filedir ;;
        esac
    elif [[ $cur == -* ]]; then
        _knn_offer "${options//=/}"
    elif ((${#operands[@]} == 0)); then
        _knn_offer 'load list info drop stats query radius pairs histogram match bench'
    elif [[ ${operands[0]} == @(list|stats) ]]; then
        return
    elif ((${#operands[@]} == 1)) && [[ $has_name ]]; then
        # compgen expands its words, so let through only what an index can be called.
        _knn_offer "$("$1" ${server:+"$server"} "${connection[@]}" --timeout 1 --retry-time 0 list \
            2>/dev/null | sed -nE '1!s/^([[:alnum:]_.-]+) .*/\1/p')"
    elif [[ ${operands[0]} != @(info|drop|histogram) ]]; then
        _filedir
    fi
}

complete -F _knn knn
