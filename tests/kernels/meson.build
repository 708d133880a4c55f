# These also run on ORC's plain C and in its emulator.
orc_tests = [
  'pooling',
  'quantize',
]

foreach name : orc_tests
  checker = executable('check-' + name, name + '.c', dependencies: support_dep)
  test(name, checker, env: test_env, protocol: 'tap', suite: 'kernels', timeout: 300)
  foreach mode : ['backup', 'emulate']
    test(name + '-' + mode, find_program('env'), args: ['ORC_CODE=' + mode, checker],
         env: test_env, protocol: 'tap', suite: 'kernels', timeout: 300)
  endforeach
endforeach
