# embed.py finds the kernels, and the depfile names what it read.
embedded_kernels = custom_target(
  'kernels',
  input: 'embed.py',
  output: ['embedded.h', 'embedded.c'],
  depfile: 'embedded.d',
  command: [python, '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)
