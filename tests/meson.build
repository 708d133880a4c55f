test_variables = {
  'G_TEST_SRCDIR': meson.project_source_root(),
  'G_TEST_BUILDDIR': meson.project_build_root(),
  'G_SLICE': 'always-malloc',
}
test_env = environment(test_variables)

subdir('support')
subdir('emulators')
subdir('lib')
if have_opencl
  subdir('fpga')
endif
if have_ort
  subdir('ort')
endif
subdir('tidl')
subdir('kernels')
subdir('conformance')
if host_machine.cpu_family() == 'x86_64'
  subdir('x86')
endif
subdir('fuzz')
if gst_video_dep.found()
  subdir('elements')
  subdir('command')
endif
if have_opencl
  subdir('opencl')
endif
subdir('bench')
if meson.is_cross_build() and host_machine.cpu_family() in ['aarch64', 'arm']
  subdir('cross')
endif
