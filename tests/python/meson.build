if pytest.found()
  test(
    'python',
    pytest,
    args: ['-q', meson.current_source_dir()],
    env: {'KNND_BUILD': meson.project_build_root(), 'MALLOC_PERTURB_': '0'},
    depends: [knnd, knn, faulty_opencl, descriptors],
    suite: 'python',
    timeout: 1800,
  )
endif
