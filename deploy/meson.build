configure_file(
  input: 'knnd.service.in',
  output: 'knnd.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
