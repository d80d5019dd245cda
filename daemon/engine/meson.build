opencl = dependency('OpenCL')

# Each row of OPS names a file. Meson configures again when a file that it read changes.
op_sources = []
foreach line : fs.read('op.h').split('\n')
  if line.startswith('    X(OP_')
    op_sources += 'ops' / line.split()[1].replace(')', '.c')
  endif
endforeach

engine = declare_dependency(
  sources: embedded_kernels[0],
  dependencies: [index, opencl],
  link_with: static_library(
    'engine',
    'compile.c',
    'device_list.c',
    'engine.c',
    'exec.c',
    'slot.c',
    'strategy.c',
    'opencl/copy.c',
    'opencl/device.c',
    'opencl/disk_cache.c',
    'opencl/opencl.c',
    'opencl/program.c',
    'ops/flat.c',
    'ops/flush.c',
    'ops/range.c',
    'ops/select.c',
    'residency/builder.c',
    'residency/chunk_cache.c',
    'residency/chunk_scan.c',
    'residency/resident.c',
    'residency/uploader.c',
    'selftest/convert_test.c',
    'selftest/fixture.c',
    'selftest/range_test.c',
    'selftest/sample.c',
    'selftest/self_test.c',
    'selftest/trial.c',
    'selftest/verifier.c',
    op_sources,
    embedded_kernels,
    dependencies: [index, opencl, xxhash],
  ),
)
