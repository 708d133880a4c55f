# The real library is for this machine, and a sanitizer cannot see inside it.
if meson.is_cross_build() or get_option('b_sanitize') != 'none'
  subdir_done()
endif

ort_mocks = []
foreach layout : ['fields', 'pairs']
  ort_mocks += shared_module('ti-' + layout, 'ti_mock.c', c_args: '-DWITH_' + layout.to_upper(),
                             dependencies: lib_deps)
endforeach

foreach name : ['models', 'providers']
  test('ort-' + name, executable('test-ort-' + name, name + '.c', 'rig.c', dependencies: support_dep),
       env: test_env, depends: ort_mocks, protocol: 'tap', suite: 'ort', timeout: 300)
endforeach
