lib_tests = [
  'decoded_models',
  'decoders',
  'decoders_decoded',
  'decoders_yolo',
  'described_runs',
  'description',
  'labels',
  'model',
  'options',
  'publishers',
  'assignment',
  'box_index',
  'gain',
  'geometry',
  'image',
  'preprocess',
  'convert',
  'import',
  'onnx',
  'tensor',
  'graph',
  'operators',
  'wild_nodes',
  'tflite',
  'tiles',
  'tracker',
  'tuning',
  'motion',
  'failover',
  'rate',
  'zones',
  'partition',
  'passes',
  'pool',
  'precision',
  'processor',
  'requests',
  'stream',
  'weights',
]

threaded_tests = ['failover', 'partition', 'pool', 'requests', 'stream']

lib_programs = {}
foreach name : lib_tests
  lib_programs += {name: executable('test-' + name, name + '.c',
                                    dependencies: [emulator_dep, vision_dep])}
  test(name, lib_programs[name], env: test_env, protocol: 'tap', timeout: 300,
       suite: name in threaded_tests ? ['lib', 'threads'] : 'lib')
endforeach

test_json_dep = dependency('json-glib-1.0', required: false)
if test_json_dep.found()
  reference_models = executable('test-reference_models', 'reference_models.c',
                                dependencies: [support_dep, test_json_dep, x86_emulator_dep])
  test('reference_models', reference_models, env: test_env, protocol: 'tap', suite: 'lib', timeout: 900)
endif

# The test starts the example, which a program under an emulator cannot do.
if not meson.is_cross_build()
  example = executable('find-ball', '../../docs/examples/find_ball.c',
                       dependencies: [tidlinfer_dep, tsan_dep])
  test('example', executable('test-example', 'example.c', dependencies: [gio_dep, tsan_dep],
                             c_args: '-DEXAMPLE_PATH="@0@"'.format(example.full_path())),
       depends: example, env: test_env, protocol: 'tap', suite: 'lib', timeout: 300)
endif

if have_opencl
  ti_tests = ['ti_backend', 'ti_check', 'ti_emulator', 'ti_models', 'ti_pools']
  # Its cases are programs, which one under an emulator cannot start.
  ti_tests += meson.is_cross_build() ? [] : 'ti_board'
  # PoCL runs the DSP's OpenCL C, and is built neither for Arm nor with a sanitizer.
  ti_tests += meson.is_cross_build() or get_option('b_sanitize') != 'none' ? [] : 'ti_opencl'
  ti_programs = {}
  foreach name : ti_tests
    ti_programs += {name: executable('test-' + name, name + '.c', dependencies: ti_rig_dep)}
    test(name, ti_programs[name], env: test_env, depends: ti_emulator, protocol: 'tap', timeout: 300,
         suite: name == 'ti_pools' ? ['lib', 'threads'] : 'lib')
  endforeach
endif
