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
  'lib/plan.c',
  'lib/query.c',
  'lib/region.c',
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
subdir('cli')
