lib_sources += files(
  'builder.c',
  'config.c',
  'describe.c',
  'files.c',
  'groups.c',
  'layer_detection.c',
  'layers_move.c',
  'layers_point.c',
  'layers_window.c',
  'net.c',
  'params.c',
  'tidl.c',
)
