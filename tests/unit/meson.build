units = {'proto': proto, 'space': index, 'index': check, 'planning': check, 'batcher': service}
foreach name, needs : units
  program = executable('test-' + name, 'test_@0@.c'.format(name), dependencies: [needs, cmocka])
  test(name, program, suite: 'unit', timeout: 300)
endforeach
