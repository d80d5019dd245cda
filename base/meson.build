# libknnd links this too, and so it exports nothing.
base = declare_dependency(
  include_directories: top,
  dependencies: [threads, libm],
  link_with: static_library(
    'base',
    'brute_force.c',
    'clock.c',
    'error.c',
    'lines.c',
    'log.c',
    'options.c',
    'pool.c',
    'resources.c',
    'text.c',
    include_directories: top,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
)
