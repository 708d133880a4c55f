gst_check_dep = dependency('gstreamer-check-1.0', required: get_option('tests'))
if not gst_check_dep.found()
  subdir_done()
endif
if is_old_gstreamer
  gst_check_dep = declare_dependency(dependencies: gst_check_dep,
    compile_args: ['-include', meson.current_source_dir() / 'compat.h'])
endif

# The plugin comes from the build, through a registry that is not the user's.
element_env = {
  'G_TEST_SRCDIR': meson.project_source_root(),
  'G_TEST_BUILDDIR': meson.project_build_root(),
  'GST_PLUGIN_PATH_1_0': plugin_dir,
  'GST_REGISTRY_1_0': meson.current_build_dir() / 'registry.bin',
  'G_SLICE': 'always-malloc',
  'CK_DEFAULT_TIMEOUT': '120',
}

element_support_lib = static_library('element-support',
  'findings.c',
  dependencies: [meta_dep, gst_check_dep])
element_test_dep = declare_dependency(link_with: element_support_lib,
  include_directories: support_include, dependencies: [meta_dep, gst_check_dep, json_dep])

element_tests = [
  'json',
  'meta',
  'overlay',
  'track',
  'zones',
]

as_tap = find_program('as-tap')
foreach name : element_tests
  program = executable('test-' + name, name + '.c', dependencies: element_test_dep,
                       c_args: '-DHAVE_PANGO=@0@'.format(pango_dep.found().to_int()))
  test(name, as_tap, args: program,
       env: element_env, depends: plugin, protocol: 'tap', suite: 'elements', timeout: 600)
endforeach

foreach name : ['blur', 'events']
  test(name + '-element', as_tap,
       args: executable('test-' + name, name + '.c', dependencies: [element_test_dep, tsan_dep]),
       env: element_env, depends: plugin, protocol: 'tap', suite: ['elements', 'threads'],
       timeout: 600)
endforeach

source_test = executable('test-source', 'source.c', '../../gst/source/sizes.c',
                         '../../gst/source/timeline.c',
                         dependencies: element_test_dep)
test('source', as_tap, args: source_test, env: element_env, depends: plugin, protocol: 'tap',
     suite: 'elements', timeout: 600)

pipeline_test = executable('test-pipeline', 'pipeline.c', dependencies: gst_video_dep)
# GLib 2.58 speaks TAP only when it is asked to.
test('pipeline', pipeline_test, args: '--tap', env: element_env, depends: plugin, protocol: 'tap',
     suite: 'elements', timeout: 600)

subdir('infer')
if mosquitto_dep.found()
  subdir('mqtt')
endif
if analytics_dep.found()
  subdir('analytics')
endif
