foreach name, needs : {'proto': proto, 'index': check, 'planning': check, 'batcher': service}
  program = executable('test-' + name, 'test_@0@.c'.format(name), dependencies: [needs, cmocka])
  test(name, program, suite: 'unit', timeout: 300)
endforeach
