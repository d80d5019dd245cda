server_needs = [core, proto, dependency('libcrypto', version: '>= 3.0')]
server = declare_dependency(
  dependencies: server_needs,
  link_with: static_library(
    'server',
    'access.c',
    'metrics.c',
    'requests.c',
    'session.c',
    'protobuf/front.c',
    'protobuf/queries.c',
    dependencies: server_needs,
  ),
)
