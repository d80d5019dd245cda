test_kernels = executable('test-kernels', 'test_kernels.c', dependencies: [engine, cmocka])

# Sanitizers cannot see into kernels, and the host's side of the two types is the same code.
cases = get_option('b_sanitize') == 'none' ? [] : ['*/f32/*']
test('kernels', test_kernels, args: cases, suite: 'kernels', timeout: 3600)
