# What requests/fake_host.c intercepts.
wrapped = '''
  malloc realloc pthread_create pthread_join pthread_setname_np setpriority work_queue_take
  batcher_delay pool_create pool_submit pool_finish parallel_for
'''.split()

# Each is named in ./run too.
fuzz_targets = {
  'frames': {'sources': 'frames.c', 'dependencies': proto},
  'stored': {'sources': 'stored.c', 'dependencies': store},
  'tables': {'sources': 'tables.c', 'dependencies': formats},
  'requests': {
    'sources': [
      'requests.c',
      'requests/checker.c',
      'requests/clients.c',
      'requests/fake_engine.c',
      'requests/fake_host.c',
      'requests/generator.c',
    ],
    'dependencies': server,
    'link_args': '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  },
}

# An ordinary build compiles them too, which tells clang-tidy how to.
foreach name, parts : fuzz_targets
  build_target(
    'fuzz-' + name,
    parts['sources'],
    dependencies: parts['dependencies'],
    link_args: ['-fsanitize=fuzzer', parts.get('link_args', [])],
    target_type: get_option('fuzz') ? 'executable' : 'static_library',
  )
endforeach
