# PoCL compiles slowly, so all tests share its cache. Its division handler would hide faults.
opencl_variables = test_variables + {
  'POCL_CACHE_DIR': meson.current_build_dir() / 'pocl-cache',
  'POCL_SIGFPE_HANDLER': '0',
  'POCL_WORK_GROUP_SPECIALIZATION': '0',
  'XDG_CACHE_HOME': meson.current_build_dir() / 'cache',
}
is_plain_build = get_option('b_sanitize') == 'none' and not meson.is_cross_build()

test('opencl-compiler', executable('test-compiler', 'compiler.c', dependencies: support_dep),
     env: test_env, protocol: 'tap', suite: 'opencl', timeout: 300)
# A sanitizer cannot see into the drivers, and a cross build has none.
if not is_plain_build
  subdir_done()
endif

on_pocl = opencl_variables + {'OCL_ICD_VENDORS': 'pocl.icd'}
# tests/with-opencl installs these two. Their tests skip without them.
on_rusticl = opencl_variables + {'OCL_ICD_VENDORS': 'rusticl.icd', 'RUSTICL_ENABLE': 'llvmpipe', 'LP_CL': '1'}
on_intel = opencl_variables + {
  'OCL_ICD_VENDORS': meson.project_source_root() / 'build-intel-opencl/etc/OpenCL/vendors',
}
graphs = executable('test-graphs', 'graphs.c', dependencies: support_dep)
# These must also pass the check that a pool makes.
verified = {'TIDLINFER_TEST_VERIFY': '1'}
# Each compiler gets other graphs.
foreach name, driver : {'pocl': [on_pocl, '1-1'], 'intel': [on_intel, '2-2'], 'rusticl': [on_rusticl, '3-3']}
  test(name + '-graphs', graphs, env: driver[0] + verified + {'TIDLINFER_TEST_SEEDS': driver[1]},
       protocol: 'tap', suite: 'opencl', timeout: 900)
endforeach
operators = executable('test-operators', 'operators.c', 'fixture.c', dependencies: support_dep)
transformers = executable('test-transformers', 'transformers.c', 'fixture.c', dependencies: support_dep)
quantized = executable('test-quantized', 'quantized.c', 'fixture.c', dependencies: support_dep)
tiles = executable('test-tiles', 'tiles.c', dependencies: support_dep)
# Oclgrind's vectors are too narrow for products in pairs.
test('opencl-convolutions', operators, args: ['-p', '/byte-convolutions'], env: on_pocl,
     protocol: 'tap', suite: 'opencl', timeout: 900)

halves = executable('test-halves', 'halves.c', dependencies: support_dep)
# Only Intel's runtime has float16 arithmetic.
foreach name : ['other-operators', 'growing']
  test('intel-halves-' + name, halves, args: ['-p', '/tiled' / name], env: on_intel + verified,
       protocol: 'tap', suite: 'opencl', timeout: 900)
endforeach

# And only it has dot products.
test('intel-tiles', tiles, env: on_intel, protocol: 'tap', suite: 'opencl', timeout: 900)

test('rusticl-top-k', transformers, args: ['-p', '/rising-scores'], env: on_rusticl,
     protocol: 'tap', suite: 'opencl', timeout: 900)

oclgrind = cc.find_library('oclgrind-rt-icd', dirs: '/usr/lib/oclgrind', required: false)
if oclgrind.found()
  foreach name, program : {'graphs': graphs, 'operators': operators, 'tiles': tiles,
                           'transformers': transformers, 'halves': halves, 'quantized': quantized}
    # Oclgrind runs some optimised code on bools wrongly.
    options = name == 'transformers' ? '-cl-opt-disable' : ''
    test('oclgrind-' + name, program, protocol: 'tap', suite: 'opencl', timeout: 900,
         env: opencl_variables + {'OCL_ICD_VENDORS': '/usr/lib/oclgrind/liboclgrind-rt-icd.so',
                                  'OCLGRIND_DATA_RACES': '1', 'OCLGRIND_CHECK_API': '1',
                                  'OCLGRIND_BUILD_OPTIONS': options,
                                  'OCLGRIND_LOG': meson.current_build_dir() / name + '.log'})
  endforeach
endif

# All of the models take minutes to build; docs/opencl.md has the command.
if test_json_dep.found()
  foreach kernels, models : {'vector': ['mobilenet_v2_f32_onnx', 'vww96_i8_tflite', 'yunet_n320_qdq_onnx'],
                             'tiled': ['mnist_f32_onnx']}
    foreach model : models
      test('opencl-@0@-@1@'.format(kernels, model), reference_models,
           args: ['-p', '/reference-models/opencl' / kernels / model, '--opencl=' + kernels],
           env: on_pocl, protocol: 'tap', suite: 'opencl', timeout: 900)
    endforeach
  endforeach
endif

icd = shared_module('faulty-icd', '../emulators/icd.c', '../emulators/icd_habits.c',
                    include_directories: [support_include, internal_include],
                    dependencies: lib_deps, gnu_symbol_visibility: 'hidden')
on_icd = {'OCL_ICD_VENDORS': icd.full_path()}
test('opencl-without-int64', operators, args: ['-p', '/matrix-rounding'],
     env: opencl_variables + on_icd + {'ICD_EMBEDDED_PROFILE': '1'}, depends: icd, protocol: 'tap',
     suite: 'opencl', timeout: 900)
foreach name : test_json_dep.found() ? ['faults', 'pools'] : ['faults']
  test('opencl-' + name,
       executable('test-' + name, name + '.c', dependencies: [support_dep, test_json_dep]),
       env: opencl_variables + on_icd, depends: icd, protocol: 'tap', suite: 'opencl', timeout: 900)
endforeach

test('opencl-agreement', executable('test-agreement', 'agreement.c', 'breaking.c', dependencies: support_dep),
     env: opencl_variables + on_icd, depends: icd, protocol: 'tap', suite: 'opencl', timeout: 900)
test('opencl-joining', executable('test-joining', 'joining.c', dependencies: support_dep),
     env: opencl_variables + on_icd + {'TIDLINFER_PREPARE': helper.full_path()},
     depends: [icd, helper], protocol: 'tap', suite: 'opencl', timeout: 900)

test('opencl-choices', executable('test-choices', 'choices.c', dependencies: support_dep),
     env: opencl_variables + on_icd + {'POCL_WORK_GROUP_METHOD': 'loops'}, depends: icd,
     protocol: 'tap', suite: 'opencl', timeout: 900)

ports = executable('test-ports', 'ports.c', dependencies: support_dep)
test('opencl-ports', ports, env: opencl_variables + on_icd, depends: icd, protocol: 'tap',
     suite: 'opencl', timeout: 900)
foreach name, driver : {'intel': on_intel, 'rusticl': on_rusticl}
  test(name + '-ports', ports, args: ['-p', '/integrated-gpu'], env: driver, protocol: 'tap',
       suite: 'opencl', timeout: 900)
endforeach

if is_variable('rig_dep')
  test('opencl-element', as_tap, args: executable('test-element', 'element.c', dependencies: rig_dep),
       env: opencl_variables + element_env + on_icd, depends: [icd, plugin], protocol: 'tap',
       suite: 'opencl', timeout: 900)
endif
