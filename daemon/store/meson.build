store = declare_dependency(
  dependencies: [index, xxhash],
  link_with: static_library(
    'store',
    'disk.c',
    'flat_file.c',
    'index_file.c',
    'inverted_file.c',
    'kdtree_file.c',
    'store.c',
    dependencies: [index, xxhash],
  ),
)
