# An older one copies a submessage before frame.c sees it, and would take a filler for an array.
protobuf_c = dependency('libprotobuf-c', version: '>= 1.4.0')

schema = files('knnd.proto')
messages = custom_target(
  'messages',
  input: schema,
  output: ['knnd.pb-c.c', 'knnd.pb-c.h'],
  command: [
    find_program('protoc-c'),
    '--proto_path=@CURRENT_SOURCE_DIR@',
    '--c_out=@OUTDIR@',
    '@INPUT@',
  ],
)

proto = declare_dependency(
  sources: messages[1],
  include_directories: top,
  dependencies: [base, protobuf_c],
  link_with: static_library(
    'proto',
    'address.c',
    'arena.c',
    'frame.c',
    messages,
    include_directories: top,
    dependencies: protobuf_c,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
)

install_data(schema, install_dir: get_option('datadir') / 'knnd')
