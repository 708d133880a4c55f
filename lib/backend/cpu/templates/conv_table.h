/* Defines the table named by the macro CONV_KERNELS from the templates before it. */
#pragma once

static void depthwise_3x3(const TdlDepthwiseArgs *args) {
  depthwise(args, 3, 1);
}

static void depthwise_3x3_stride_2(const TdlDepthwiseArgs *args) {
  depthwise(args, 3, 2);
}

static void depthwise_5x5(const TdlDepthwiseArgs *args) {
  depthwise(args, 5, 1);
}

static void depthwise_5x5_stride_2(const TdlDepthwiseArgs *args) {
  depthwise(args, 5, 2);
}

const TdlConvKernels CONV_KERNELS = {
    .name = KERNEL_SET,
    .lanes = VEC_LANES,
    .dot = PRODUCTS_PER_LANE,
    .gemm = GEMM_KERNELS,
    .depthwise = {depthwise_3x3, depthwise_3x3_stride_2, depthwise_5x5, depthwise_5x5_stride_2,
                  depthwise_any},
    .spin = spin,
#ifdef MORE_CONV_KERNELS
    MORE_CONV_KERNELS,
#endif
};
