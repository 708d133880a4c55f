# These also run on ORC's plain C and in its emulator.
orc_tests = [
  'pooling',
  'quantize',
]

checkers = {}
foreach name : orc_tests
  checker = executable('check-' + name, name + '.c', dependencies: support_dep)
  checkers += {name: checker}
  test(name, checker, env: test_env, protocol: 'tap', suite: 'kernels', timeout: 300)
  foreach mode : ['backup', 'emulate']
    test(name + '-' + mode, checker, env: test_variables + {'ORC_CODE': mode}, protocol: 'tap',
         suite: 'kernels', timeout: 300)
  endforeach
endforeach

emulated_kernels = []
# A sanitizer would mostly check SIMDe, and slowly.
if (host_machine.cpu_family() == 'x86_64' and get_option('b_sanitize') == 'none' and
    cc.has_header('simde/x86/avx512.h'))
  foreach name : ['float_avx512', 'float_avx512_256', 'integer_avx512', 'rows_avx512', 'integer_vnni',
                  'integer_vnni256', 'rows_vbmi']
    emulated_kernels += static_library('emulated-' + name,
      meson.project_source_root() / 'lib/backend/cpu/x86' / name + '.c',
      c_args: avx2_args + ['-w', '-Wno-psabi', '-include', 'emulators/avx512.h',
                           '-Dtdl_@0@=emulated_@0@'.format(name)] +
              (name.contains('avx512') ? [] : ['-DEMULATE_VNNI']),
      override_options: ['optimization=1'], dependencies: support_dep)
  endforeach
endif

checkers += {
  'cpu': executable('check-cpu', 'cpu.c', 'sets.c', link_with: emulated_kernels,
                    c_args: emulated_kernels.length() > 0 ? ['-DEMULATES_AVX512'] : [],
                    dependencies: [support_dep, x86_emulator_dep]),
  'half': executable('check-half', 'half.c', 'half_bfloat16.c', 'half_float16.c',
                     dependencies: [support_dep, x86_emulator_dep]),
  'names': executable('check-names', 'names.c', dependencies: support_dep),
  'pixels': executable('check-pixels', 'pixels.c', dependencies: support_dep),
}
foreach name : ['cpu', 'half', 'names', 'pixels']
  test(name, checkers[name], env: test_env, protocol: 'tap', suite: 'kernels', timeout: 300)
endforeach
