project(
  'knnd',
  'c',
  version: '1.0.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'optimization=3', 'debug=true'],
)

cc = meson.get_compiler('c')
fs = import('fs')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKNND_VERSION="@0@"'.format(meson.project_version()),
  # A distance must round alike on the host and on every device.
  '-ffp-contract=off',
  # Lets loops of square roots vectorise; no result changes.
  '-fno-math-errno',
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wformat=2',
    '-Wvla',
    # protobuf-c's initialisers leave out the braces of a oneof.
    '-Wno-missing-braces',
  ),
  language: 'c',
)

if cc.get_id() == 'gcc'
  # This pass of GCC 12 drops a pair of roundings from double to float and back.
  add_project_arguments('-fno-tree-slp-vectorize', language: 'c')
endif

if get_option('fuzz')
  if cc.get_id() != 'clang'
    error('the fuzz targets need clang: see tests/fuzz/run')
  endif
  add_project_arguments(
    '-fsanitize=fuzzer-no-link',
    '-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION',
    language: 'c',
  )
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

if host_machine.endian() != 'little'
  error('arrays travel as they lie in memory, so the host must be little-endian')
endif

# Includes are spelt from the top of the tree: "proto/frame.h".
top = include_directories('.')

libm = cc.find_library('m')
threads = dependency('threads')
utf8proc = dependency('libutf8proc')
python = find_program('python3')

subdir('base')
subdir('proto')
subdir('kernels')
subdir('daemon')
subdir('client')

# Side by side at the top of the build folder, where `knn --points` finds its daemon.
knnd = executable('knnd', 'daemon/main.c', dependencies: settings, install: true)
knn = executable(
  'knn',
  knn_sources,
  dependencies: knn_needs,
  install: true,
  install_rpath: get_option('prefix') / get_option('libdir'),
)
bench_engine = executable(
  'knnd-bench-engine',
  'tests/bench/engine.c',
  'client/cli/describe.c',
  dependencies: [engine, client, formats, jansson],
)

subdir('deploy')
subdir('tests')
