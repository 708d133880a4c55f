/* Writes small TIDL models. */
#pragma once

#include "graph/tensor.h"
#include "graph/tidl_net.h"

/* Layers take their parameters from `params` in order, so add a layer's arrays right after it. */
typedef struct {
  TdlTidlNet net;
  GByteArray *params;
  int next_id; /* Ids skip numbers, and so differ from layer indexes. */
} TestTidl;

/* The Q values and zero points that new layers have: weights and slopes from -2 to nearly 2, and
 * biases, in steps of 1/64. */
#define TEST_TIDL_Q (64 * 256)
#define TEST_TIDL_ZERO 128

TestTidl *test_tidl_new(void);
void test_tidl_free(TestTidl *tidl);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestTidl, test_tidl_free)

/* A net input, whose bytes are its real values. Shapes are N, C, H, W. */
const TdlTidlTensor *test_tidl_input(TestTidl *tidl, TdlDType dtype, TdlShape shape);
void test_tidl_output(TestTidl *tidl, const TdlTidlTensor *tensor);
/* A layer of group 1 with one input and one output. Its channel counts and Q values are set; a
 * convolution is 1x1 with a bias. The caller sets the rest and adds its arrays. */
TdlTidlLayer *test_tidl_layer(TestTidl *tidl, TdlTidlLayerType type, const TdlTidlTensor *input,
                              TdlShape shape);
void test_tidl_add_input(TdlTidlLayer *layer, const TdlTidlTensor *input);
void test_tidl_add_output(TestTidl *tidl, TdlTidlLayer *layer, TdlShape shape);

/* These append real values, given as text. Slopes are stored as weights are. */
void test_tidl_weights(TestTidl *tidl, const char *numbers);
void test_tidl_biases(TestTidl *tidl, const char *numbers);
void test_tidl_floats(TestTidl *tidl, const char *numbers);

GBytes *test_tidl_net_bytes(const TestTidl *tidl);
/* In the layout up to TIDL 1.2, with the stride offset method of layer 1. */
GBytes *test_tidl_old_net_bytes(const TestTidl *tidl);
GBytes *test_tidl_params_bytes(const TestTidl *tidl);
/* Writes the config `name`, with these further lines, and `name`.net and `name`.params into a
 * folder. Returns the config's path. */
char *test_tidl_save(const TestTidl *tidl, const char *folder, const char *name, const char *lines);

/* Whole models with seeded weights, for a uint8 picture of 3x16x16. */
/* 10 classes. Layers 1 to 3 are a BatchNorm and two convolutions; 4 to 6 are the trailing Pooling,
 * InnerProduct and SoftMax. */
TestTidl *test_tidl_classifier(void);
/* A deconvolution and an ArgMax give one of 4 classes for each pixel. */
TestTidl *test_tidl_segmenter(void);
/* SSD with two heads, 3 classes and 5 rows. The net itself puts the Flatten, Concat and
 * DetectionOutput layers in group 2. */
TestTidl *test_tidl_detector(void);
/* The types of layer that those lack. It has two outputs, 1x8x4x4 and 1x1x1x32. */
TestTidl *test_tidl_medley(void);
