# The quick tests of tools/cross, on QEMU's processors. Each comes with the best set that it runs.
if host_machine.cpu_family() == 'aarch64'
  processors = {'max': 'neoni8mm', 'cortex-a76': 'neondot', 'cortex-a53': 'neon'}
else
  # The first has NEON but none of its later additions, and the second has no NEON.
  processors = {'cortex-a8': 'neon', 'cortex-r5f': 'c'}
endif

programs = []
foreach processor, isa : processors
  variables = test_variables + {'QEMU_CPU': processor, 'TIDLINFER_TEST_BEST_ISA': isa}
  cases = [['partition', lib_programs['partition'], []]]
  foreach name, checker : checkers
    cases += [[name, checker, []]]
  endforeach
  if test_json_dep.found()
    foreach model : ['mobilenet_v1_025_f32_tflite', 'vww96_i8_tflite']
      cases += [[model, reference_models, ['-p', '/reference-models/cpu' / isa / model]]]
    endforeach
  endif
  # TI's boards are of this family.
  if have_opencl and processor == 'cortex-a8'
    cases += [['ti_pools', ti_programs['ti_pools'], ['-p', '/ti-pools/split']]]
    programs += ti_emulator
  endif
  if is_variable('pipeline_test')
    variables += element_env
    cases += [['pipeline', pipeline_test, []]]
    programs += plugin
  endif

  # The first processor has checked this one's kernels.
  if processor == 'cortex-a76'
    cases = [['names', checkers['names'], []]]
  endif

  foreach case : cases
    # One at a time, the pipelines share a registry.
    test(case[0] + '-' + processor, case[1], args: case[2], env: variables, protocol: 'tap',
         suite: 'cross', timeout: 900, is_parallel: case[0] != 'pipeline')
    programs += case[1]
  endforeach
endforeach

test('loops', find_program('python3', native: true), protocol: 'tap', suite: 'cross', timeout: 300,
     args: [files('loops.py'), host_machine.cpu_family(), kernel_libs])

alias_target('cross-tests', programs)
