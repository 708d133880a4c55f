/* What the tests of libtidl_api.so share. */
#pragma once

#include "support/describing.h"
#include "support/tidl_writer.h"

typedef struct {
  void *library;
  int (*preferred_batch)(int total);
  void (*init)(int total, int id);
  void (*free)(int total, int id);
  void (*run)(int total, int id, int batch, int n_inputs, int n_outputs, float **inputs,
              float **outputs);
} TestTidlApi;

extern TestTidlApi api;

/* The library's state is the process's, so such a case runs in a process of its own, in which `api`
 * is filled. It fails if it leaves a warning that it has not taken. */
void test_add_fresh(const char *path, void (*test)(void));
/* Takes all warnings so far, of which one must hold `text`. */
void test_take_warnings(const char *text);

/* The lines of one side, "in" or "out": each argument is a list with an entry for each tensor. */
#define TEST_SIDE(side, type, is_signed, scale, nchw)                                     \
  side "ConvType = " type "\n" side "IsSigned = " is_signed "\n" side "ScaleF2Q = " scale \
       "\n" side "IsNCHW = " nchw "\n"
#define TEST_PLAIN_LINES TEST_SIDE("in", "0", "0", "1", "1") TEST_SIDE("out", "0", "0", "255", "1")

/* It takes `tidl`, and returns the config's path. */
const char *test_save_subgraph(int id, TestTidl *tidl, const char *lines);

/* Averages each plane of a 3x4x4 picture, and gives the softmax of a 64th of those. Its Pooling,
 * InnerProduct and SoftMax, which are layers 2 to 4, are for a DSP. */
TestTidl *test_colour_net(void);
#define TEST_COLOUR_CLASSES 3
/* Runs a batch of pictures that depend on the seed, and compares with that formula. */
void test_run_colours(int total, int id, int batch, int seed, double tolerance);
/* Runs one picture, and checks that its outputs, and nothing more, become NaN. */
void test_run_colours_in_vain(int total, int id);

/* These run client.c, and return its trace. The first saves the colour net as each subgraph. */
char *test_client_on_colours(int total, double tolerance);
/* Compares JacintoNet11 with TI's output. Skips the test and returns NULL without the data. */
char *test_client_on_jacinto(void);
