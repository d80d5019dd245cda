#compdef knn

local -a connecting=(
    '--timeout=[limit each request]:seconds: '
    '--token-file=[send the token in this file]:file:_files'
    '--tls[use TLS]'
    '--no-tls[never use TLS, even with a token]'
    '--tls-ca=[trust these authorities]:file:_files'
    '--tls-certificate=[present this certificate]:file:_files'
    '--tls-key=[the key of that certificate]:file:_files'
    '--tls-name=[expect this name in the certificate of the server]:name: '
)
local -a common=($connecting '(- *)--help[list every option]' '(- *)--version[print the version]')
local server='--server=[the daemon]:HOST\:PORT or unix\:PATH: '
local json='--json[print JSON]'
local k='-k+[how many neighbours]:number: '
local -a within=('-r+[how far]:radius: ' '--count[give only how many]')
local keep='--keep=[copy these columns to each line]:names or numbers: '
local -a hints=(
    '--columns=[the coordinates]:names or numbers: '
    '--column-units=[the units of the coordinates]:units, or none: '
    '--allow-rounding[take integers that float64 can only round]'
    '--format=[the kind of file]:format:(csv xyz fvecs ivecs bvecs fbin ibin u8bin i8bin)'
    '--hdu=[the table of a FITS file]:name or number: '
    '--encoding=[the encoding of text]:encoding:{compadd -M "m\:{a-z}={A-Z}" -- $(iconv -l | tr -d /)}'
    '(--no-header)--header[a line of names stands above the rows]'
    '(--header)--no-header[the first row holds data]'
    '--delimiter=[what parts cells]:mark:(comma semicolon tab space)'
    '--decimal=[the decimal mark]:mark:(point comma)'
    '--ignore-lines=[pass over these lines]:lines: '
    '--no-quotes[quotes are ordinary text]'
    '(--no-comments)--comments[every line that starts as a comment is one]'
    '(--comments)--no-comments[no line is a comment]'
    '--count-empty-rows[a row of empty cells takes an id]'
)
local -a reading=(
    $hints
    '--id-column=[the labels]:name or number: '
    '--metric=[the distance]:metric:(euclidean manhattan chebyshev cosine sphere match)'
    '--box=[wrap the axes]:lengths: '
    '--dtype=[what the index holds]:dtype:(f32 f64 i64 tokens text)'
    '--skip-invalid[leave out rows with NaN or a value out of range]'
    '--gram=[characters in an n-gram]:number: '
    '--ignore-case[match text in any letter case]'
)
local -a loading=(
    $reading
    '--points=[load this file, without a daemon]:file:_files'
    ${hints//--/--points-}
)
local -a searching=($loading '--unit=[of distances on a sphere]:unit:(deg arcmin arcsec km m)')
local -a writing=('(-o --output)'{-o+,--output=}'[write the CSV to a file]:file:_files')
local -a answering=($searching $writing '--self[ask of each point of the index]')
local -a ids=('--ids-only[leave out the distances]' '--row-numbers[give rows, not labels]')
local -a bins=(
    '(--bins --log)--edges=[the edges of the bins]:edges: '
    '(--edges)--bins=[even bins]:LOW\:HIGH\:N: '
    '(--edges)--log[even in the logarithm]'
)
local -a commands=(
    'load:make or replace an index'
    'list:list the indexes'
    'info:describe an index'
    'drop:remove an index'
    'stats:print the counters'
    'query:find the k nearest points'
    'radius:find every point within a distance'
    'pairs:count pairs by distance'
    'histogram:count points by their values'
    'match:find the k rows that share the most'
    'bench:measure the server'
)

# Asks the server that the options on the line name.
_knn_indexes() {
    local -a connection names expl
    local option
    for option in ${${connecting%%\[*}%=}; do
        (( $+opt_args[$option] )) || continue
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

local -a earlier=($words[2,CURRENT-1]) known=(${commands%%:*})
local -a named=(${earlier:*known})
local -a specs operands=(': :_knn_indexes' ':file:_files')
(( $words[(I)--points(|=*)] )) && shift operands
case $named[1] in
list | stats) specs=($json) operands=() ;;
info | drop) specs=($json) operands=(': :_knn_indexes') ;;
load) specs=($reading $json) ;;
query)
    specs=(
        $answering $ids $keep $k
        '--max-distance=[leave out neighbours further than this]:distance: '
        '--kth[give only the distance of the last]'
        '--out-ids=[write the ids as .npy]:file:_files'
        '--out-distances=[write the distances as .npy]:file:_files'
    )
    ;;
radius)
    specs=($answering $ids $keep $within '--radius-column=[a radius for each row]:name or number: ')
    ;;
pairs) specs=($answering $bins) ;;
histogram)
    specs=(
        $loading $writing
        '*--column=[the columns to count]:names or numbers: '
        '*--edges=[the edges of the bins]:edges: '
        '*--bins=[even bins]:N or LOW\:HIGH\:N: '
        '--log[even in the logarithm]'
        '*--where=[count only the points in this range]:COLUMN=LOW\:HIGH: '
    )
    shift -p operands
    ;;
match)
    specs=(
        $loading $writing $keep $k $ids[2]
        '--tolerance=[a value this near matches too]:whole numbers: '
        '--weights=[what each column scores]:whole numbers: '
        '--candidates=[how many lines to rank by edit distance]:number: '
    )
    ;;
bench)
    specs=(
        $searching $ids $k $within $bins $json
        '--connections=[each with one request at a time]:number: '
        '--request-size=[queries in a request]:number: '
        '--rate=[requests a second, answered or not]:rate: '
        '--seconds=[how long]:seconds: '
        '--verify=[check answers against these points]:file:_files'
    )
    ;;
esac
[[ $named[1] == bench ]] || specs+='--retry-time=[keep trying for this long]:seconds: '
[[ $named[1] == (|load|info|drop) ]] && server="*$server"
_arguments $server $common $specs ': :{_describe command commands}' $operands
