test_kernels = executable('test-kernels', 'test_kernels.c', dependencies: [check, cmocka])
test('kernels', test_kernels, suite: 'kernels', timeout: 2700, is_parallel: false)
