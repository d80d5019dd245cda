kernel_sources = custom_target(
  'kernels',
  input: ['route.cl', 'walk_lanes.cl', 'walk_vector.cl'],
  output: 'sources.c',
  depend_files: ['lanes.h', 'layout.h', 'real.h', 'walk.h'],
  command: [python, files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
