base = declare_dependency(
  include_directories: top,
  dependencies: [threads, libm],
  link_with: static_library(
    'base',
    'error.c',
    'flags.c',
    'lines.c',
    'log.c',
    'pool.c',
    'run_clock.c',
    'shares.c',
    files('../../proto/text.c', '../../proto/util/cgroup.c', '../../proto/util/cores.c'),
    include_directories: top,
  ),
)
