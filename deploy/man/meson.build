manuals = {
  'knn.1': {'page': 'cli.md', 'program': knn},
  'libknnd.3': {'page': 'library.md'},
  'knnd.conf.5': {'page': 'configuration.md'},
  'knnd.8': {'page': 'daemon.md', 'program': knnd},
}

# They quote the programs' --help.
if meson.can_run_host_binaries()
  foreach name, manual : manuals
    custom_target(
      input: ['render.py', f'@name@.md', '../../docs' / manual['page']],
      output: name,
      command: [
        python,
        '@INPUT@',
        ['--version', meson.project_version(), '--confdir', confdir, '--docdir', docdir],
        'program' in manual ? ['--program', manual['program']] : [],
      ],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + name.split('.')[-1],
    )
  endforeach
endif
