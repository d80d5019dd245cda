# Each handler that query.h declares has a file of its name.
handler_sources = []
foreach line : fs.read('queries/query.h').split('\n')
  if line.startswith('extern const struct query_handler ')
    handler_sources += 'queries' / line.split()[-1].replace('_handler;', '_search.c')
  endif
endforeach

core_needs = [engine, store, xxhash]
core = declare_dependency(
  dependencies: core_needs,
  link_with: static_library(
    'core',
    'core.c',
    'counters.c',
    'region.c',
    'spec.c',
    'task.c',
    'catalogue/catalogue.c',
    'catalogue/drop.c',
    'catalogue/kind_inverted.c',
    'catalogue/kind_points.c',
    'catalogue/planner.c',
    'catalogue/reserve.c',
    'catalogue/restore.c',
    'catalogue/upload.c',
    'queries/pager.c',
    'queries/point_search.c',
    'queries/search.c',
    'scheduler/batcher.c',
    'scheduler/compile_queue.c',
    'scheduler/device_monitor.c',
    'scheduler/device_worker.c',
    'scheduler/estimates.c',
    'scheduler/work_queue.c',
    handler_sources,
    dependencies: core_needs,
  ),
)
