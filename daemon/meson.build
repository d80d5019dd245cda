# Each layer is a library that names only what it may depend on.

base = declare_dependency(
  include_directories: top,
  dependencies: [threads, libm],
  link_with: static_library(
    'base',
    'base/error.c',
    'base/log.c',
    'base/pool.c',
    include_directories: top,
  ),
)

index = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'index',
    'index/build.c',
    'index/points.c',
    'index/scalar.c',
    'index/select.c',
    'index/tree.c',
    dependencies: base,
  ),
)

opencl = dependency('OpenCL')
engine = declare_dependency(
  dependencies: [index, opencl],
  link_with: static_library(
    'engine',
    'engine/device.c',
    'engine/engine.c',
    'engine/opencl.c',
    'engine/path.c',
    'engine/program.c',
    'engine/resident.c',
    'engine/slot.c',
    kernel_sources,
    dependencies: [index, opencl],
  ),
)

check = declare_dependency(
  dependencies: engine,
  link_with: static_library(
    'check',
    'check/sample.c',
    'check/scan.c',
    'check/self_test.c',
    'check/trial.c',
    dependencies: engine,
  ),
)
