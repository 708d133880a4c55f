# The instruction sets that this processor may lack, on emulators/x86. Where even that cannot run
# a set, its cases do not exist, and check-x86 says why.
emulated_env = test_variables + {'TIDLINFER_TEST_EMULATE': '1'}
if cc.compiles('void f(void) { __asm__("tilerelease"); }', name: 'the assembler knows AMX')
  test('x86', executable('check-x86', 'x86.c', dependencies: [support_dep, x86_emulator_dep]),
       env: emulated_env, protocol: 'tap', suite: 'kernels', timeout: 300)
endif

# GLib does not free the data of the cases that -p leaves out.
selecting_env = emulated_env + {'ASAN_OPTIONS': 'detect_leaks=0'}
emulated_cases = []
foreach case : ['gemm-u8/avxvnni', 'depthwise-u8/avxvnni', 'deep-gemm-u8/amx',
                'real-results/amx', 'matmul-u8/amx']
  emulated_cases += ['-p', '/cpu' / case]
endforeach
test('cpu-emulated', checkers['cpu'], args: emulated_cases, env: selecting_env, suite: 'kernels',
     timeout: 300)
emulated_cases = []
foreach case : ['pointwise/int16-avxvnni', 'pointwise/bfloat16-avx512bf16', 'tiles/bfloat16-amx']
  emulated_cases += ['-p', '/half' / case]
endforeach
test('half-emulated', checkers['half'], args: emulated_cases, env: selecting_env, suite: 'kernels',
     timeout: 300)
test('random-emulated', conformance_programs['random'], args: ['-p', '/graphs'],
     env: emulated_env + {'TIDLINFER_TEST_SEEDS': '5'}, suite: 'kernels', timeout: 300)
if is_variable('reference_models')
  test('models-emulated', reference_models, env: selecting_env, suite: 'kernels', timeout: 300,
       args: ['-p', '/reference-models/cpu/avxvnni/vww96_i8_tflite',
              '-p', '/reference-models/cpu/amx/vww96_i8_tflite'])
endif

# No later instruction may slip into what older processors run.
qemu = find_program('qemu-x86_64', native: true, required: false)
if qemu.found() and get_option('b_sanitize') == 'none'
  foreach processor, isa : {'qemu64': 'c', 'Nehalem': 'sse4.1'}
    test('names-' + processor, qemu, args: ['-cpu', processor, checkers['names']],
         env: test_variables + {'TIDLINFER_TEST_BEST_ISA': isa}, protocol: 'tap', suite: 'kernels',
         timeout: 300)
  endforeach
endif
