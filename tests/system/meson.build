faulty_opencl = shared_module(
  'faulty_opencl',
  'support/faulty_opencl.c',
  name_prefix: '',
  dependencies: [opencl.partial_dependency(compile_args: true), dependency('dl')],
  override_options: ['b_sanitize=none'],
)

# What faulty_host.c can fail.
wrapped = '''
  mkdir chmod fchmod flock fsync fstat64 fstatat64 open64 openat64 unlinkat renameat renameat2
  linkat scandirat64 read pread64 pwrite64 fgetxattr fsetxattr close sendmsg malloc calloc realloc
  aligned_alloc posix_memalign pthread_create open_memstream SSL_CTX_new SSL_new
  MHD_create_response_from_buffer MHD_add_response_header
'''.split()
faulty_knnd = executable(
  'faulty-knnd',
  'support/faulty_host.c',
  objects: knnd.extract_all_objects(recursive: false),
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  dependencies: settings,
)

test_program_cache = executable('test-program-cache', 'engine/program_cache.c', dependencies: [engine, cmocka])
library_fixture = [client, cmocka, dependency('libcrypto')]
test_library = executable('test-library', 'library/calls.c', dependencies: library_fixture)
test_library_questions = executable(
  'test-library-questions',
  'library/questions.c',
  dependencies: [client, cmocka],
)
test_library_matches = executable(
  'test-library-matches',
  'library/matches.c',
  dependencies: [client, cmocka],
)
test_library_connections = executable(
  'test-library-connections',
  'library/connections.c',
  dependencies: library_fixture,
)
test_library_sharing = executable(
  'test-library-sharing',
  'library/sharing.c',
  dependencies: library_fixture,
)
test_connect = executable('test-connect', 'library/connect.c', dependencies: client)

# For the tests' own client, which is stock protobuf.
descriptors = custom_target(
  'descriptors',
  input: schema,
  output: 'knnd.desc',
  command: [
    find_program('protoc-c'),
    '--proto_path=@SOURCE_ROOT@/proto',
    '--descriptor_set_out=@OUTPUT@',
    '@INPUT@',
  ],
  build_by_default: true,
)

# Not the first python3 on PATH, which may be one that lacks the distribution's modules.
pytest = find_program('pytest-3', 'pytest', required: get_option('tests'))
if pytest.found()
  test(
    'system',
    pytest,
    args: ['-q', meson.current_source_dir()],
    env: {
      'KNND_BUILD': meson.project_build_root(),
      'KNND_TEST_SANITIZE': get_option('b_sanitize'),
      'MALLOC_PERTURB_': '0',  # or each daemon would write all of its batches' 700 MB
    },
    depends: [
      knnd,
      knn,
      bench_engine,
      test_program_cache,
      test_connect,
      test_kernels,
      test_library,
      test_library_connections,
      test_library_sharing,
      test_library_matches,
      test_library_questions,
      faulty_knnd,
      faulty_opencl,
      descriptors,
    ],
    suite: 'system',
    priority: 1,  # the longest starts first
    timeout: 3600,
  )
endif
