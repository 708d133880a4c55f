rig_lib = static_library('rig', 'models.c', 'rig.c', dependencies: element_test_dep)
rig_dep = declare_dependency(link_with: rig_lib, dependencies: [element_test_dep, support_dep])

infer_tests = [
  'flow',
]

foreach name : infer_tests
  program = executable('test-' + name, name + '.c', dependencies: rig_dep)
  test('infer-' + name, as_tap, args: program, env: element_env, depends: plugin, protocol: 'tap',
       suite: ['elements', 'infer'], timeout: 600)
endforeach
