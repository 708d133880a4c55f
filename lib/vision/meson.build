lib_sources += files(
  'box_index.c',
  'colour.c',
  'findings.c',
  'geometry.c',
  'image.c',
  'input_writer.c',
  'pixel_kernels.c',
  'preprocess.c',
  'scaler.c',
  'taps.c',
)
subdir('decoders')
avx2_sources += files('pixel_kernels_avx2.c')
neon_sources += files('pixel_kernels_neon.c')

# What only the elements need. It is linked into the plugin, and is no part of the library's API.
vision_lib = static_library('tidlinfer-vision',
  'assignment.c',
  'box_index.c',
  'tiles.c',
  'tiles_merge.c',
  'geometry.c',
  'kalman.c',
  'tracker.c',
  'zones.c',
  'zones_text.c',
  c_args: lib_args, include_directories: internal_include, dependencies: lib_deps,
  gnu_symbol_visibility: 'hidden', pic: true)
vision_dep = declare_dependency(link_with: vision_lib, include_directories: internal_include,
                                dependencies: cc.find_library('m', required: false))
