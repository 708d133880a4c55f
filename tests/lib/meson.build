lib_tests = [
  'assignment',
  'geometry',
  'image',
  'preprocess',
  'convert',
  'tensor',
  'operators',
  'tracker',
]

foreach name : lib_tests
  test(name, executable('test-' + name, name + '.c', dependencies: [support_dep, vision_dep]),
       env: test_env, protocol: 'tap', suite: 'lib', timeout: 300)
endforeach
