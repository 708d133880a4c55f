lib_sources += files(
  'backend.c',
  'card.c',
  'channel.c',
  'image.c',
  'instruction.c',
  'layer.c',
  'opening.c',
  'program.c',
  'run.c',
  'scaling.c',
  'schedule.c',
)
