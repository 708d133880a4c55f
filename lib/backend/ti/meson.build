lib_sources += files(
  'backend.c',
  'board.c',
  'executable.c',
  'firmware.c',
  'frame.c',
  'heaps.c',
  'program.c',
  'system.c',
  'weights.c',
)
