# Each is NAME.c, and has its seeds named in ./run.
fuzz_targets = {'stored': [store]}
foreach name, needs : fuzz_targets
  executable('fuzz-' + name, name + '.c', dependencies: needs, link_args: '-fsanitize=fuzzer')
endforeach
