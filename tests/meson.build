test_env = environment({
  'G_TEST_SRCDIR': meson.project_source_root(),
  'G_TEST_BUILDDIR': meson.project_build_root(),
  'G_SLICE': 'always-malloc',
})

subdir('support')
subdir('emulators')
subdir('lib')
subdir('kernels')
subdir('conformance')
if gst_video_dep.found()
  subdir('elements')
  subdir('command')
endif
subdir('bench')
