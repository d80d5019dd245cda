check = declare_dependency(
  dependencies: engine,
  link_with: static_library(
    'check',
    'charts.c',
    'circuit.c',
    'matches.c',
    'sample.c',
    'scan.c',
    'self_test.c',
    'stage.c',
    'tours.c',
    'trial.c',
    'walks.c',
    dependencies: engine,
  ),
)
