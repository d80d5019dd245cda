test_kernels = executable('test-kernels', 'test_kernels.c', dependencies: [engine, cmocka])

# Sanitizers cannot see into kernels, and the host's side of the two types is the same code.
cases = get_option('b_sanitize') == 'none' ? '/*' : '/f32/*'

# Each has no cases on a device that cannot run it. CI runs the portable suite on another driver.
foreach backend, suites : {'ptx': [], 'vector': [], 'portable': ['portable']}
  test(backend, test_kernels, args: backend + cases, suite: ['kernels'] + suites, timeout: 3600)
endforeach
