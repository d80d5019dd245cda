libknnd = shared_library(
  'knnd',
  'common/access.c',
  'lib/call.c',
  'lib/channel.c',
  'lib/client.c',
  'lib/connection.c',
  'lib/failure.c',
  'lib/histogram.c',
  'lib/manage.c',
  'lib/options.c',
  'lib/output.c',
  'lib/owner.c',
  'lib/query.c',
  'lib/report.c',
  'lib/retry.c',
  'lib/rows.c',
  'lib/search.c',
  'lib/tls.c',
  'lib/upload.c',
  dependencies: [proto, threads, dependency('openssl', version: '>= 3.0')],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: '1',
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

subdir('formats')

jansson = dependency('jansson')
knn_needs = [client, formats, jansson, threads]
knn_sources = files(
  'common/access.c',
  'cli/bench/audit.c',
  'cli/bench/bench.c',
  'cli/bench/crew.c',
  'cli/bench/flight.c',
  'cli/bench/scan.c',
  'cli/bench/traffic.c',
  'cli/bench/witness.c',
  'cli/bins.c',
  'cli/conflicts.c',
  'cli/describe.c',
  'cli/fleet.c',
  'cli/help.c',
  'cli/histogram.c',
  'cli/items.c',
  'cli/litter.c',
  'cli/load.c',
  'cli/main.c',
  'cli/manage.c',
  'cli/options.c',
  'cli/output.c',
  'cli/plots.c',
  'cli/private_daemon.c',
  'cli/query.c',
  'cli/question.c',
  'cli/replicas.c',
  'cli/results.c',
  'cli/scribe.c',
  'cli/search.c',
  'cli/server.c',
  'cli/sheet.c',
  'cli/values.c',
)
