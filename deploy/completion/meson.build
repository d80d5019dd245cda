tables = {
  'knn': {'sources': knn_option_sources, 'needs': knn_needs},
  'knnd': {'sources': [], 'needs': settings},
}

if meson.can_run_host_binaries()
  foreach name, table : tables
    generate = executable(
      f'generate-@name@',
      'generate.c',
      table['sources'],
      c_args: f'-DPROGRAM=@name@_program',
      dependencies: table['needs'],
    )
    shells = {
      'bash': {'file': name, 'folder': 'bash-completion/completions'},
      'zsh': {'file': f'_@name@', 'folder': 'zsh/site-functions'},
    }
    foreach shell, place : shells
      custom_target(
        f'@name@.@shell@',
        input: f'template.@shell@',
        output: place['file'],
        command: generate,
        feed: true,
        capture: true,
        install: true,
        install_dir: datadir / place['folder'],
      )
    endforeach
  endforeach
endif
