prefix = get_option('prefix')
datadir = get_option('datadir')
confdir = prefix / get_option('sysconfdir') / 'knnd'
docdir = prefix / datadir / 'doc/knnd'
unitdir = 'lib/systemd/system'

configure_file(
  input: 'knnd.service.in',
  output: 'knnd.service',
  configuration: {'bindir': prefix / get_option('bindir'), 'confdir': confdir},
  install_dir: unitdir,
)
install_data('knnd.socket', install_dir: unitdir)
install_data('knnd.sysusers', rename: 'knnd.conf', install_dir: 'lib/sysusers.d')
meson.add_install_script('install-once', files('knnd.conf'), confdir / 'knnd.conf')
install_data('alerts.yml', install_dir: datadir / 'knnd')

install_subdir('../docs', strip_directory: true, install_dir: docdir)
install_data('../CHANGELOG.md', install_dir: docdir)
install_data(
  '../client/example/nearest.c',
  'haproxy.cfg',
  'kubernetes.yaml',
  install_dir: docdir / 'examples',
)

subdir('completion')
subdir('man')
