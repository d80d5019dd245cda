settings_needs = [net, engine, dependency('inih')]
settings = declare_dependency(
  dependencies: settings_needs,
  link_with: static_library(
    'settings',
    'config.c',
    'options.c',
    'rulebook.c',
    'settings.c',
    'values.c',
    dependencies: settings_needs,
  ),
)
