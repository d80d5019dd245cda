manuals = {
  'knn.1': {'pages': ['cli.md', 'files.md', 'columns.md'], 'program': knn},
  'libknnd.3': {'pages': ['library.md']},
  'knnd.conf.5': {'pages': ['configuration.md']},
  'knnd.8': {'pages': ['daemon.md'], 'program': knnd},
}

# They quote the programs' --help.
if meson.can_run_host_binaries()
  foreach name, manual : manuals
    pages = []
    foreach page : manual['pages']
      pages += '../../docs' / page
    endforeach
    custom_target(
      input: ['render.py', f'@name@.md', pages],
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
