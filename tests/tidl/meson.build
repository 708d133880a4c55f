tidl_tests = {
  'config': [],
  'cores': compat_cores,
  'layers': [],
  'net': [],
  'samples': [],
}

foreach name, sources : tidl_tests
  test('tidl-' + name,
       executable('test-tidl-' + name, name + '.c', sources, dependencies: support_dep),
       env: test_env, protocol: 'tap', suite: 'lib', timeout: 300)
endforeach

# These start programs, which a program under an emulator cannot do.
if meson.is_cross_build()
  subdir_done()
endif

# ThreadSanitizer's wrappers must find GLib, which the client itself does not use.
tidl_client = executable('tidl-client', 'client.c', override_options: 'b_asneeded=false',
  dependencies: [dependency('threads'), cc.find_library('dl', required: false), tsan_dep])
subgraphs_lib = static_library('subgraphs', 'subgraphs.c', dependencies: support_dep,
  c_args: ['-DTIDL_API="@0@"'.format(tidl_api_lib.full_path()),
           '-DCLIENT="@0@"'.format(tidl_client.full_path())])

# GCC 12's LeakSanitizer misreads the thread-local storage of a library from dlopen(), and crashes
# if a thread that used it is alive at exit.
api_env = test_variables + {'ASAN_OPTIONS': 'intercept_tls_get_addr=0'}
api_tests = {'api': [support_dep, []]}
if have_opencl
  api_tests += {'api_board': [ti_rig_dep, ti_emulator]}
endif
foreach name, needs : api_tests
  test('tidl-' + name,
       executable('test-tidl-' + name, name + '.c', link_with: subgraphs_lib, dependencies: needs[0]),
       depends: [tidl_api_lib, tidl_client, needs[1]], env: api_env, protocol: 'tap',
       suite: ['lib', 'threads'], timeout: 300)
endforeach
