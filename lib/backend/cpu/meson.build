lib_sources += files(
  'backend.c',
  'builder.c',
  'gang.c',
  'half_kernels.c',
  'kernels.c',
  'layers/conv.c',
  'layers/dense.c',
  'layers/depthwise.c',
  'layers/half_conv.c',
  'layers/layer.c',
  'layers/pool.c',
  'layers/resample.c',
  'layers/resize.c',
  'layers/winograd.c',
  'method.c',
  'panels.c',
  'passes.c',
  'pooling.c',
  'pooling_orc.c',
  'processor.c',
  'program.c',
  'rules/bytes.c',
  'rules/convolution.c',
  'rules/epilogues.c',
  'steps/attention.c',
  'steps/copy.c',
  'steps/gather.c',
  'steps/grid_sample.c',
  'steps/integer_matmul.c',
  'steps/half_attention.c',
  'steps/layers.c',
  'steps/matmul.c',
  'steps/range.c',
  'steps/reference.c',
  'steps/row_loop.c',
  'steps/rows.c',
  'steps/top_k.c',
  'steps/typed.c',
  'weights.c',
)
portable_sources += files(
  'portable/float_c.c',
  'portable/integer_c.c',
  'portable/rows_c.c',
  'portable/typed_rows.c',
)
avxvnni_sources += files(
  'x86/integer_avxvnni.c',
)
avx2_sources += files(
  'x86/float_avx2.c',
  'x86/integer_avx2.c',
  'x86/pooling_avx2.c',
  'x86/rows_avx2.c',
)
avx512_sources += files(
  'x86/float_avx512.c',
  'x86/float_avx512_256.c',
  'x86/integer_avx512.c',
  'x86/pooling_avx512.c',
  'x86/rows_avx512.c',
)
avx512vnni_sources += files(
  'x86/integer_vnni.c',
  'x86/integer_vnni256.c',
)
avx512vbmi_sources += files(
  'x86/rows_vbmi.c',
)
neon_sources += files(
  'arm/float_neon.c',
  'arm/integer_neon.c',
  'arm/pooling_neon.c',
  'arm/rows_neon.c',
)
neondot_sources += files(
  'arm/integer_neondot.c',
)

# The kernels of `precision=half`.
sse41_sources += files('x86/half_sse41.c')
avx2_sources += files('x86/half_avx2.c')
avxvnni_sources += files('x86/half_avxvnni.c')
avx512vnni_sources += files('x86/half_vnni.c')
avx512bf16_sources += files('x86/half_bf16.c')
neonfp16_sources += files('arm/half_neonfp16.c')
neoni8mm_sources += files(
  'arm/integer_neoni8mm.c',
)
