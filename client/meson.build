libknnd = shared_library(
  'knnd',
  'access.c',
  'lib/append.c',
  'lib/append.c',
  'lib/arrays.c',
  'lib/call.c',
  'lib/channel.c',
  'lib/client.c',
  'lib/connect.c',
  'lib/connection.c',
  'lib/dial.c',
  'lib/failure.c',
  'lib/lists.c',
  'lib/manage.c',
  'lib/names.c',
  'lib/options.c',
  'lib/piece.c',
  'lib/query.c',
  'lib/report.c',
  'lib/retry.c',
  'lib/search.c',
  'lib/tls.c',
  'lib/token.c',
  'lib/trust.c',
  'lib/upload.c',
  dependencies: [proto, dependency('openssl', version: '>= 3.0')],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: '0',
  install: true,
)
install_headers('include/knnd.h')
import('pkgconfig').generate(
  name: 'knnd',
  description: 'Client of knnd, the exact nearest-neighbour server',
  # By its flags and not its target, which would make users install protobuf-c's headers.
  libraries: ['-L${libdir}', '-lknnd'],
)

client = declare_dependency(include_directories: top, link_with: libknnd)

executable('nearest', 'example/nearest.c', include_directories: 'include', link_with: libknnd)

table_needs = [proto, libm, cc.find_library('csv', has_headers: 'csv.h')]
table = declare_dependency(
  dependencies: table_needs,
  link_with: static_library(
    'table',
    'cli/console.c',
    'cli/table/cell.c',
    'cli/table/columns.c',
    'cli/table/csv.c',
    'cli/table/input.c',
    'cli/table/label.c',
    'cli/table/npy.c',
    'cli/table/npy_header.c',
    'cli/table/npy_value.c',
    'cli/table/records.c',
    'cli/table/survey.c',
    'cli/table/table.c',
    dependencies: table_needs,
  ),
)

jansson = dependency('jansson')
knn_needs = [client, table, jansson, threads]
knn_sources = files(
  'access.c',
  'cli/bench/audit.c',
  'cli/bench/bench.c',
  'cli/bench/crew.c',
  'cli/bench/flight.c',
  'cli/bench/scan.c',
  'cli/bench/traffic.c',
  'cli/bench/witness.c',
  'cli/conflicts.c',
  'cli/decimal.c',
  'cli/describe.c',
  'cli/help.c',
  'cli/histogram.c',
  'cli/litter.c',
  'cli/load.c',
  'cli/main.c',
  'cli/manage.c',
  'cli/options.c',
  'cli/output.c',
  'cli/private_daemon.c',
  'cli/query.c',
  'cli/question.c',
  'cli/results.c',
  'cli/scribe.c',
  'cli/search.c',
  'cli/server.c',
  'cli/values.c',
)
