python = import('python').find_installation('/usr/bin/python3', required: get_option('tests'),
  modules: ['numpy', 'onnx', 'PIL', 'pytest'])
if not python.found()
  subdir_done()
endif

# No GST_PLUGIN_PATH: the command finds its plugin itself.
command_env = {
  'G_TEST_BUILDDIR': meson.project_build_root(),
  'PYTHONDONTWRITEBYTECODE': '1',
}

read_meta = executable('read-meta', meson.project_source_root() / 'docs/examples/read_meta.c',
                       dependencies: gst_video_dep)

examples = []
foreach name : ['appsink', 'custom_decoder']
  examples += executable(name, meson.project_source_root() / 'docs/examples' / name + '.c',
    dependencies: [frame_dep, gst_video_dep, dependency('gstreamer-app-1.0'),
                   cc.find_library('m', required: false)])
endforeach

usb_camera = shared_module('v4l2-camera', '../emulators/v4l2_camera.c',
                           dependencies: cc.find_library('dl', required: false))

# With another suffix, no scan of the build's folders takes it up.
mock_decoder = shared_module('mockdecoder', '../emulators/video_decoder.c', name_prefix: '',
                             name_suffix: 'plugin', dependencies: gst_video_dep)

command_tests = [
  'addresses',
  'archive',
  'blur',
  'c7x',
  'cameras',
  'cascades',
  'check',
  'counting',
  'counts_and_text',
  'database',
  'day',
  'embedding',
  'emulate',
  'eval',
  'events',
  'fetch',
  'home_assistant',
  'limits',
  'lists',
  'manual',
  'metadata',
  'package',
  'photos',
  'recording',
  'reference',
  'reports',
  'result_types',
  'run_inputs',
  'run_models',
  'run_outputs',
  'safe_outputs',
  'saved_files',
  'scripts',
  'service',
  'source',
  'stalled_reader',
  'status',
  'still',
  'surface',
  'trace',
  'tidl',
  'tune',
  'usage',
  'web',
]

boards = have_opencl ? [ti_emulator, gemx_emulator] : []
boards += get_variable('ort_mocks', [])

# It needs the old compiler and libraries that tools/with-gstreamer puts beside the build.
if is_old_gstreamer and import('fs').is_dir(meson.project_build_root() + '-prefix')
  command_tests += 'board_setup'
endif

foreach name : command_tests
  # Without pytest's own report, conftest.py writes TAP.
  test(name, python,
       args: ['-m', 'pytest', '-p', 'no:terminal', '-p', 'no:cacheprovider',
              files('test_' + name + '.py')],
       env: command_env,
       depends: [command, plugin, read_meta, examples, typelibs, usb_camera, mock_decoder,
                 tidl_api_lib] + boards,
       protocol: 'tap', suite: name == 'board_setup' ? 'board' : 'command', timeout: 1200)
endforeach
