libknnd = shared_library(
  'knnd',
  'lib/call.c',
  'lib/channel.c',
  'lib/client.c',
  'lib/manage.c',
  'lib/report.c',
  'lib/search.c',
  'lib/upload.c',
  dependencies: proto,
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
