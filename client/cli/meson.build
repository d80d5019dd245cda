jansson = dependency('jansson')
knn_needs = [client, formats, jansson, threads]
# The generator of completions links these too.
knn_option_sources = files('option_table.c', 'values.c')
knn_sources = knn_option_sources + files(
  '../common/access.c',
  'bench/bench.c',
  'bench/request.c',
  'bench/scan.c',
  'bench/traffic.c',
  'cmd_histogram.c',
  'cmd_load.c',
  'cmd_manage.c',
  'cmd_query.c',
  'describe.c',
  'histogram.c',
  'main.c',
  'options.c',
  'output.c',
  'replicas.c',
  'results.c',
  'search.c',
  'server.c',
)
