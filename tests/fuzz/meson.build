# From each target's name to the sources that it needs besides NAME.c.
fuzz_targets = {
  'container': ['../../gst/source/container.c'],
  'description': [],
  'key_file_edit': ['../../tools/command/run/key_file_edit.c'],
  'labels': [],
  'npy': ['../../tools/command/tensors/npy.c'],
  'onnx': ['protobuf_mutator.c'],
  'publisher': [],
  'shapes': [],
  'tflite': [],
  'tidl_config': [],
  'tidl_net': [],
  'tuning': [],
  'web_request': ['../../tools/command/web/access.c', '../../tools/command/web/request.c'],
}
if have_opencl
  fuzz_targets += {'opencl_cache': [], 'xclbin': []}
endif
command_headers = declare_dependency(include_directories: '../../tools/command')
fuzz_deps = {'key_file_edit': command_headers, 'web_request': command_headers}
if get_variable('have_photos', false)
  fuzz_targets += {'photo': ['../../gst/photo/decode.c', '../../gst/photo/format.c',
                             '../../gst/photo/reader.c']}
  # Filling large pictures would take all of the time.
  fuzz_deps += {'photo': declare_dependency(dependencies: [photos_dep, gst_video_dep],
    include_directories: gst_include, compile_args: '-DTDL_MAX_PHOTO_PIXELS=100000')}
endif

# The frame is not what is being explored.
fuzz_args = is_fuzzing ? ['-fno-sanitize=fuzzer-no-link'] : []
fuzz_lib = static_library('fuzz', 'fuzz.c', 'use_model.c', is_fuzzing ? [] : 'driver.c',
                          c_args: fuzz_args, dependencies: support_dep)

foreach name, sources : fuzz_targets
  target = executable('fuzz-' + name, name + '.c', sources, link_whole: fuzz_lib,
                      link_args: is_fuzzing ? '-fsanitize=fuzzer' : [],
                      dependencies: [emulator_dep, vision_dep, fuzz_deps.get(name, [])])
  if not is_fuzzing
    test('fuzz-' + name, target, env: test_env, protocol: 'tap', suite: 'fuzz', timeout: 300)
  endif
endforeach
