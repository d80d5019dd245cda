store = declare_dependency(
  dependencies: [index, xxhash],
  link_with: static_library(
    'store',
    'audit.c',
    'disk.c',
    'folder.c',
    'head.c',
    'sections.c',
    'shares.c',
    'store.c',
    'stored.c',
    dependencies: [index, xxhash],
  ),
)
