# Each is named in ./run too.
fuzzer = declare_dependency(link_args: '-fsanitize=fuzzer')
executable('fuzz-frames', 'frames.c', dependencies: [fuzzer, proto])
executable('fuzz-stored', 'stored.c', dependencies: [fuzzer, store])

# What requests/host.c intercepts.
wrapped = '''
  malloc realloc pthread_create pthread_join pthread_setname_np setpriority feed_take
'''.split()
executable(
  'fuzz-requests',
  'requests.c',
  'requests/author.c',
  'requests/clients.c',
  'requests/dummy.c',
  'requests/host.c',
  'requests/referee.c',
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
  dependencies: [fuzzer, service],
)
