store = declare_dependency(
  dependencies: [index, xxhash],
  link_with: static_library(
    'store',
    'audit_corpus.c',
    'audit_tree.c',
    'disk.c',
    'folder.c',
    'head.c',
    'index_file.c',
    'location.c',
    'sections.c',
    'store.c',
    dependencies: [index, xxhash],
  ),
)
