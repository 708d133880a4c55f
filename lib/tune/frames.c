#include "tune/frames.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "vision/image.h"

#define MOST_FRAMES 160
#define FEWEST_FRAMES 32
#define MOST_BYTES ((gsize)128 << 20)
#define THUMBNAIL_SIDE 24
#define THUMBNAIL_BYTES ((gsize)THUMBNAIL_SIDE * THUMBNAIL_SIDE * 3)
/* A frame whose pixels all lie this close together shows nothing. */
#define LEAST_CONTRAST 8
/* Frames this near each other in a video are neighbours. A short one has nearer ones. */
#define NEIGHBOURHOOD 15
/* A video is cut into so many stretches, of which two are set aside. */
#define STRETCHES 8

typedef struct {
  TdlSample sample;
  guint source;
  guint64 number;
  guint8 thumbnail[THUMBNAIL_BYTES];
  guint64 novelty; /* How far it is from the frame before it. */
} Frame;

struct _TdlFrames {
  const TdlFeed *feed;
  TdlPreprocessor *preprocessor;
  GPtrArray *kept; /* Frame, in the order of their coming. */
  TdlFrameCounts counts;
};

static void clear_sample(gpointer sample) {
  g_bytes_unref(((TdlSample *)sample)->pixels);
}

static void free_frame(gpointer frame) {
  clear_sample(&((Frame *)frame)->sample);
  g_free(frame);
}

TdlFrames *tdl_frames_new(const TdlFeed *feed) {
  TdlFrames *frames = g_new(TdlFrames, 1);
  *frames = (TdlFrames){feed, tdl_preprocessor_new(), g_ptr_array_new_with_free_func(free_frame)};
  return frames;
}

void tdl_frames_free(TdlFrames *frames) {
  tdl_preprocessor_free(frames->preprocessor);
  g_ptr_array_unref(frames->kept);
  g_free(frames);
}

TdlFrameCounts tdl_frames_count(const TdlFrames *frames) {
  return frames->counts;
}

GArray *tdl_samples_new(void) {
  GArray *samples = g_array_new(FALSE, FALSE, sizeof(TdlSample));
  g_array_set_clear_func(samples, clear_sample);
  return samples;
}

static void append_sample(GArray *samples, const TdlSample *sample) {
  g_array_append_vals(samples, &(TdlSample){g_bytes_ref(sample->pixels), sample->picture}, 1);
}

static int channels_of(const TdlFeed *feed) {
  return feed->pixels.channel_order == TDL_CHANNELS_GRAY ? 1 : 3;
}

static gsize sample_bytes(const TdlFeed *feed) {
  return (gsize)feed->width * feed->height * channels_of(feed);
}

static TdlPixelSettings plain_pixels(const TdlFeed *feed) {
  return (TdlPixelSettings){channels_of(feed) == 1 ? TDL_CHANNELS_GRAY : TDL_CHANNELS_RGB,
                            .std = {1, 1, 1}, .pad_value = feed->pixels.pad_value,
                            .filter = feed->pixels.filter};
}

static TdlInputBuffer buffer_at(const TdlFeed *feed, guint8 *pixels, int x, int y) {
  const gssize pixel = channels_of(feed), row = pixel * feed->width;
  return (TdlInputBuffer){pixels + y * row + x * pixel, TDL_U8, .x_stride = pixel, .y_stride = row,
                          .channel_stride = 1};
}

TidlInferImage *tdl_sample_image(const TdlFeed *feed, const TdlSample *sample) {
  return tidlinfer_image_new(channels_of(feed) == 1 ? "GRAY8" : "RGB", feed->width, feed->height,
                             (const guint8 *[]){g_bytes_get_data(sample->pixels, NULL)},
                             (int[]){feed->width * channels_of(feed)}, NULL, NULL, NULL);
}

/* Keeping */

static gboolean is_featureless(const TdlFeed *feed, const TdlSample *sample) {
  const guint8 *pixels = g_bytes_get_data(sample->pixels, NULL);
  const TdlRect *area = &sample->picture;
  const gsize channels = channels_of(feed);
  const guint8 *first = pixels + ((gsize)area->y * feed->width + area->x) * channels;
  for (gsize y = 0; y < (gsize)area->height; y++)
    for (gsize i = 0; i < area->width * channels; i++)
      if (abs(first[y * feed->width * channels + i] - first[i % channels]) >= LEAST_CONTRAST)
        return FALSE;
  return TRUE;
}

static void make_thumbnail(const TdlFrames *frames, Frame *frame) {
  g_autoptr(TidlInferImage) image = tdl_sample_image(frames->feed, &frame->sample);
  const TdlPlacement placement =
      tdl_place(frame->sample.picture, THUMBNAIL_SIDE, THUMBNAIL_SIDE, TDL_FIT_STRETCH, 1);
  g_autoptr(TdlPreprocessor) preprocessor = tdl_preprocessor_new();
  tdl_preprocess(preprocessor, image, &placement,
                 &(TdlPixelSettings){.std = {1, 1, 1}, .filter = TDL_FILTER_AREA},
                 &(TdlInputBuffer){frame->thumbnail, TDL_U8, .x_stride = 3,
                                   .y_stride = (gssize)3 * THUMBNAIL_SIDE, .channel_stride = 1});
}

static guint64 distance(const Frame *a, const Frame *b) {
  guint32 sum = 0;
  for (gsize i = 0; i < THUMBNAIL_BYTES; i++)
    sum += (a->thumbnail[i] - b->thumbnail[i]) * (a->thumbnail[i] - b->thumbnail[i]);
  return sum;
}

static void measure_novelty(const GPtrArray *kept, guint index) {
  Frame *frame = kept->pdata[index];
  frame->novelty = index > 0 ? distance(frame, kept->pdata[index - 1]) : G_MAXUINT64;
}

/* So the frames that stay are spaced by how much happens, and not by time. */
static void drop_dullest(GPtrArray *kept) {
  guint dullest = 0;
  for (guint i = 1; i < kept->len; i++)
    if (((Frame *)kept->pdata[i])->novelty <= ((Frame *)kept->pdata[dullest])->novelty)
      dullest = i;
  g_ptr_array_remove_index(kept, dullest);
  if (dullest < kept->len)
    measure_novelty(kept, dullest);
}

static gboolean is_known(const GPtrArray *kept, const Frame *frame) {
  for (guint i = 0; i < kept->len; i++)
    if (memcmp(frame->thumbnail, ((const Frame *)kept->pdata[i])->thumbnail, THUMBNAIL_BYTES) == 0)
      return TRUE;
  return FALSE;
}

gboolean tdl_frames_add(TdlFrames *frames, const TidlInferImage *image, guint source,
                        GError **error) {
  const TdlFeed *feed = frames->feed;
  guint8 *pixels = tdl_try_alloc(sample_bytes(feed), 1, error);
  if (pixels == NULL)
    return FALSE;
  TdlRect whole = {0};
  tdl_image_frame_size(image, &whole.width, &whole.height);
  const TdlPlacement placement = tdl_place_as_shown(whole, &image->display, feed->width,
                                                    feed->height, feed->fit, feed->crop_fraction);
  const TdlPixelSettings settings = plain_pixels(feed);
  const TdlInputBuffer buffer = buffer_at(feed, pixels, 0, 0);
  tdl_preprocess(frames->preprocessor, image, &placement, &settings, &buffer);

  Frame *frame = g_new(Frame, 1);
  *frame = (Frame){{g_bytes_new_take(pixels, sample_bytes(feed)), placement.target},
                   source,
                   frames->counts.offered++};
  make_thumbnail(frames, frame);
  const gboolean is_empty = is_featureless(feed, &frame->sample);
  frames->counts.featureless += is_empty;
  if (is_empty || is_known(frames->kept, frame)) {
    free_frame(frame);
    return TRUE;
  }
  g_ptr_array_add(frames->kept, frame);
  measure_novelty(frames->kept, frames->kept->len - 1);
  if (frames->kept->len > CLAMP(MOST_BYTES / sample_bytes(feed), FEWEST_FRAMES, MOST_FRAMES))
    drop_dullest(frames->kept);
  return TRUE;
}

/* Dividing */

static gboolean is_in_stretch_aside(guint index, guint count) {
  return index * STRETCHES / count % (STRETCHES / 2) == 2;
}

static void divide_video(Frame *const *video, guint count, GPtrArray *learnt, GPtrArray *aside) {
  const guint64 span = video[count - 1]->number - video[0]->number;
  const guint64 reach = CLAMP(span / STRETCHES / 2, 1, NEIGHBOURHOOD);
  for (guint i = 0; i < count; i++) {
    gboolean is_near = FALSE;
    for (guint k = 0; k < count; k++)
      is_near |= is_in_stretch_aside(k, count) &&
                 video[MAX(i, k)]->number - video[MIN(i, k)]->number <= reach;
    if (is_in_stretch_aside(i, count) || !is_near)
      g_ptr_array_add(is_near ? aside : learnt, video[i]);
  }
}

/* Empties `frames`. */
static void append_most_different_first(GPtrArray *frames, GArray *samples) {
  g_autoptr(GPtrArray) taken = g_ptr_array_new();
  while (frames->len > 0) {
    guint best = 0;
    guint64 farthest = 0;
    for (guint i = 0; i < frames->len; i++) {
      guint64 nearest = G_MAXUINT64;
      for (guint k = 0; k < taken->len && nearest > farthest; k++) {
        const guint64 apart = distance(frames->pdata[i], taken->pdata[k]);
        nearest = MIN(nearest, apart);
      }
      best = nearest > farthest ? i : best;
      farthest = MAX(farthest, nearest);
    }
    append_sample(samples, &((const Frame *)frames->pdata[best])->sample);
    g_ptr_array_add(taken, g_ptr_array_remove_index(frames, best));
  }
}

void tdl_frames_divide(const TdlFrames *frames, GArray *to_learn_from, GArray *set_aside) {
  g_autoptr(GPtrArray) learnt = g_ptr_array_new();
  g_autoptr(GPtrArray) aside = g_ptr_array_new();
  Frame *const *kept = (Frame *const *)frames->kept->pdata;
  for (guint first = 0, end = 0, photos = 0; first < frames->kept->len; first = end) {
    while (end < frames->kept->len && kept[end]->source == kept[first]->source)
      end++;
    if (end - first >= STRETCHES) {
      divide_video(kept + first, end - first, learnt, aside);
      continue;
    }
    /* A video with so few frames goes to one side, as a photo does. */
    GPtrArray *side = photos++ % 3 == 1 ? aside : learnt;
    for (guint i = first; i < end; i++)
      g_ptr_array_add(side, kept[i]);
  }
  append_most_different_first(learnt, to_learn_from);
  append_most_different_first(aside, set_aside);
}

/* Varying */

static int pick_length(int wanted, double zoom, int available) {
  return CLAMP((int)(wanted / zoom), 1, available);
}

/* Fills `area` with a part of the frame, at a random size, side and light. */
static void paint(const TdlFeed *feed, guint8 *pixels, TdlRect area, const TdlSample *frame,
                  GRand *generator) {
  const TdlRect *picture = &frame->picture;
  const double filling =
      MAX((double)area.width / picture->width, (double)area.height / picture->height);
  const double zoom = filling * exp2(g_rand_double(generator));
  TdlRect part = {.width = pick_length(area.width, zoom, picture->width),
                  .height = pick_length(area.height, zoom, picture->height)};
  part.x = picture->x + g_rand_int_range(generator, 0, picture->width - part.width + 1);
  part.y = picture->y + g_rand_int_range(generator, 0, picture->height - part.height + 1);
  const TdlDisplay display = {1, {.flips_x = g_rand_boolean(generator)}};
  const TdlPlacement placement =
      tdl_place_as_shown(part, &display, area.width, area.height, TDL_FIT_STRETCH, 1);

  TdlPixelSettings light = plain_pixels(feed);
  const double contrast = exp2(g_rand_double_range(generator, -0.5, 0.8));
  const double middle = g_rand_double_range(generator, 90, 160);
  for (int c = 0; c < 3; c++) {
    const double gain = contrast * exp2(g_rand_double_range(generator, -0.15, 0.15));
    light.std[c] = (float)(1 / gain);
    light.mean[c] = (float)(128 - (middle + g_rand_double_range(generator, -12, 12)) / gain);
  }
  g_autoptr(TidlInferImage) image = tdl_sample_image(feed, frame);
  g_autoptr(TdlPreprocessor) preprocessor = tdl_preprocessor_new();
  const TdlInputBuffer buffer = buffer_at(feed, pixels, area.x, area.y);
  tdl_preprocess(preprocessor, image, &placement, &light, &buffer);
}

static void paint_mosaic(const TdlFeed *feed, guint8 *pixels, const GArray *frames, guint among,
                         GRand *generator) {
  const int x = (int)(feed->width * g_rand_double_range(generator, 0.3, 0.7));
  const int y = (int)(feed->height * g_rand_double_range(generator, 0.3, 0.7));
  for (int i = 0; i < 4; i++) {
    const TdlRect area = {i % 2 ? x : 0, i / 2 ? y : 0, i % 2 ? feed->width - x : x,
                          i / 2 ? feed->height - y : y};
    const int chosen = g_rand_int_range(generator, 0, (int)MIN(among, frames->len));
    if (area.width > 0 && area.height > 0)
      paint(feed, pixels, area, &g_array_index(frames, TdlSample, chosen), generator);
  }
}

GArray *tdl_samples_vary(const TdlFeed *feed, const GArray *frames, guint count,
                         gboolean with_mosaics, GError **error) {
  g_autoptr(GArray) samples = tdl_samples_new();
  g_autoptr(GRand) generator = g_rand_new_with_seed(count);
  const TdlRect whole = {0, 0, feed->width, feed->height};
  const guint kinds = TDL_SAMPLE_KINDS - !with_mosaics;
  for (guint i = 0; i < count; i++) {
    const guint round = i / kinds;
    const TdlSample *frame = &g_array_index(frames, TdlSample, round % frames->len);
    if (i % kinds == 0 && round < frames->len) {
      append_sample(samples, frame);
      continue;
    }
    guint8 *pixels = tdl_try_alloc(sample_bytes(feed), 1, error);
    if (pixels == NULL)
      return NULL;
    if (i % kinds == 2)
      paint_mosaic(feed, pixels, frames, round + 8, generator);
    else
      paint(feed, pixels, whole, frame, generator);
    g_array_append_vals(samples, &(TdlSample){g_bytes_new_take(pixels, sample_bytes(feed)), whole},
                        1);
  }
  return g_steal_pointer(&samples);
}
