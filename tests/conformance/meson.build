conformance_tests = [
  'official',
  'operators_page',
  'random',
  'recorded',
]

conformance_programs = {}
foreach name : conformance_tests
  program = executable('test-' + name, name + '.c', 'check.c', 'damage.c',
                       dependencies: [support_dep, name == 'random' ? x86_emulator_dep : []])
  conformance_programs += {name: program}
  test(name, program, env: test_env, protocol: 'tap', args: '--keep-going', timeout: 300,
       suite: name == 'random' ? ['conformance', 'threads'] : 'conformance')
endforeach
