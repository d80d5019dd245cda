net_needs = [
  server,
  dependency('libuv', version: '>= 1.44'),
  dependency('libssl', version: '>= 3.0'),
  dependency('libmicrohttpd', version: '>= 0.9.71'),
  dependency('libsystemd'),
]
net = declare_dependency(
  dependencies: net_needs,
  link_with: static_library(
    'net',
    'connection.c',
    'http.c',
    'listener.c',
    'loop.c',
    'server.c',
    'share.c',
    'stream.c',
    'tls.c',
    'user_check.c',
    dependencies: net_needs,
  ),
)
