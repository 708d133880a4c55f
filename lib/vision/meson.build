lib_sources += files(
  'alignment.c',
  'attributes.c',
  'box_index.c',
  'class_names.c',
  'findings.c',
  'geometry.c',
  'grid.c',
  'image.c',
  'object.c',
  'pixel_format.c',
  'preprocess/colour.c',
  'preprocess/input_writer.c',
  'preprocess/pixel_kernels.c',
  'preprocess/preprocess.c',
  'preprocess/scaler.c',
  'preprocess/taps.c',
  'preprocess/warp.c',
  'result.c',
)
subdir('decoders')
sse41_sources += files('preprocess/pixel_kernels_sse41.c')
avx2_sources += files('preprocess/pixel_kernels_avx2.c')
neon_sources += files('preprocess/pixel_kernels_neon.c')
