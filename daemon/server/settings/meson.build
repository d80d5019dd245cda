settings_needs = [net, engine, dependency('inih')]
settings = declare_dependency(
  dependencies: settings_needs,
  link_with: static_library(
    'settings',
    'config_file.c',
    'runtime_config.c',
    'settings.c',
    dependencies: settings_needs,
  ),
)
