units = {
  'proto': proto,
  'cgroup': base,
  'space': index,
  'bin_spec': index,
  'underflow': index,
  'index': engine,
  'chunk': engine,
  'planning': engine,
  'planner': core,
  'reserve': core,
  'joint_plan': core,
  'load_balancing': core,
  'pager': core,
  'batcher': core,
  'device_monitor': core,
  'decimal': formats,
}
foreach name, needs : units
  program = executable('test-' + name, 'test_@0@.c'.format(name), dependencies: [needs, cmocka])
  test(name, program, suite: 'unit', timeout: 300)
endforeach

examples = files('../stored/examples.c')
program = executable(
  'test-stored',
  'test_stored.c',
  examples,
  c_args: '-DSTORED_FILES="@0@"'.format(meson.project_source_root() / 'tests/stored'),
  dependencies: [store, cmocka],
)
test('stored', program, suite: 'unit', timeout: 300)

# What faults.c can fail.
wrapped = '''
  malloc calloc posix_memalign pthread_create mkdir chmod fchmod flock openat64 fstat64 fstatat64
  renameat renameat2 linkat scandirat64 fsync pread64 pwrite64 close
'''.split()
program = executable(
  'test-store',
  'test_store.c',
  'faults.c',
  examples,
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  dependencies: [store, cmocka],
)
test('store', program, suite: 'unit', timeout: 300)
