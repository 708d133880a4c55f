/* A frame's size depends on its place in the group, so each is compared with the same place in
 * earlier groups. Noise scatters the differences and a movement keeps them up, so they are averaged
 * over a few frames. They count both ways: a plain object is cheaper than the noise that it covers.
 */
#include "sizes.h"

#include <math.h>

enum {
  WINDOW = 8,
  /* For how many groups the sizes are not trusted after they have failed to show a change. */
  DISTRUST = 8,
};

/* A moving object of a twentieth of the picture's height adds more than this share of a key frame
 * to each frame. Sizes that scatter further by themselves would hide it, and are not trusted. */
#define MOST_LIMIT 0.0005f
/* With many delta frames above this share, the bit rate is spent on noise. The camera can then pay
 * for a movement by coding less of that. */
#define MOST_DELTA 0.02f
/* Smaller frames are often of one size by chance. */
#define LEAST_PADDED 0.005f
/* The bytes of a frame that says nothing, and by how many they vary. */
#define EMPTY_FRAME 64.0f
#define EMPTY_SCATTER 8.0f
#define SCATTER_DECAY 0.9f

static float most_limit(const TdlSizes *sizes) {
  return MOST_LIMIT * sizes->key + EMPTY_SCATTER;
}

static gboolean is_unusual(const TdlSizes *sizes) {
  return sizes->worst > MIN(2 * sizes->scatter + EMPTY_SCATTER, most_limit(sizes));
}

gboolean tdl_sizes_add(TdlSizes *sizes, gsize size) {
  if (sizes->length == TDL_MAX_GROUP) {
    sizes->worst = INFINITY;
    return TRUE;
  }
  sizes->sizes[sizes->length++] = (float)size;
  float difference = 0;
  for (guint i = MAX(sizes->length, WINDOW) - WINDOW; sizes->usual_length && i < sizes->length; i++)
    difference += sizes->sizes[i] - sizes->usual[MIN(i, sizes->usual_length - 1)];
  sizes->worst = MAX(sizes->worst, fabsf(difference) / WINDOW);
  return is_unusual(sizes);
}

/* A camera that pads its frames to a constant rate gives many the same size. */
gboolean tdl_sizes_are_small(const TdlSizes *sizes) {
  guint n_large = 0, n_alike = 0;
  for (guint i = 0; i < sizes->length; i++) {
    const float size = sizes->sizes[i];
    n_large += size > MOST_DELTA * sizes->key + EMPTY_FRAME;
    n_alike += i > 0 && size > LEAST_PADDED * sizes->key + EMPTY_FRAME &&
               fabsf(size - sizes->sizes[i - 1]) <= EMPTY_SCATTER;
  }
  return sizes->length > 0 && 5 * MAX(n_large, n_alike) <= sizes->length;
}

/* Returns whether the group was like those before it. */
static gboolean learn(TdlSizes *sizes) {
  const gboolean is_alike = sizes->usual_length > 0 && sizes->worst <= most_limit(sizes);
  for (guint i = 0; i < sizes->length; i++)
    sizes->usual[i] = is_alike && i < sizes->usual_length ? (sizes->usual[i] + sizes->sizes[i]) / 2
                                                          : sizes->sizes[i];
  sizes->usual_length = sizes->length;
  if (is_alike)
    sizes->scatter = MAX(sizes->worst, SCATTER_DECAY * sizes->scatter);
  return is_alike;
}

gboolean tdl_sizes_start_group(TdlSizes *sizes, gsize key, gboolean was_still) {
  sizes->distrust -= sizes->distrust > 0;
  if (!was_still && sizes->usual_length > 0 && !is_unusual(sizes))
    sizes->distrust = DISTRUST;
  const gboolean is_trusted =
      was_still && tdl_sizes_are_small(sizes) && learn(sizes) && sizes->distrust == 0;
  sizes->key = (float)key;
  sizes->length = 0;
  sizes->worst = 0;
  return is_trusted;
}
