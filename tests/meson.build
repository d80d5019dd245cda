cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('unit')
  subdir('kernels')
  subdir('system')
  subdir('python')
endif

if cmocka.found() or get_option('fuzz')
  subdir('fuzz')
endif
