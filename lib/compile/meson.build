lib_sources += files(
  'backend.c',
  'convert.c',
  'copy.c',
  'memory_plan.c',
  'partition.c',
  'pass_convolution.c',
  'pass_idioms.c',
  'pass_padding.c',
  'pass_quantization.c',
  'pass_tables.c',
  'passes.c',
  'plan.c',
)
