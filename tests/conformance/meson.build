conformance_tests = [
  'official',
  'operators_page',
  'random',
  'recorded',
]

foreach name : conformance_tests
  test(name, executable('test-' + name, name + '.c', 'check.c', 'damage.c',
                        dependencies: support_dep),
       env: test_env, protocol: 'tap', args: '--keep-going', timeout: 300,
       suite: name == 'random' ? ['conformance', 'threads'] : 'conformance')
endforeach
