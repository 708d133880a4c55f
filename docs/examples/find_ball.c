/* Finds a moving ball in frames that it draws itself, with the built-in model.
 *
 *   cc find_ball.c $(pkg-config --cflags --libs tidlinfer-1.0) -o find-ball
 *   ./find-ball [DEVICE]
 */
#include <tidlinfer/tidlinfer.h>

enum { WIDTH = 320, HEIGHT = 240, RADIUS = 20, FRAMES = 8 };

static TidlInferImage *draw_frame(int number, GError **error) {
  const int centre_x = 50 + 30 * number, centre_y = 60 + 15 * number;
  guint8 *pixels = g_malloc((gsize)WIDTH * HEIGHT);
  for (int y = 0; y < HEIGHT; y++) {
    for (int x = 0; x < WIDTH; x++) {
      const int dx = x - centre_x, dy = y - centre_y;
      pixels[y * WIDTH + x] = dx * dx + dy * dy < RADIUS * RADIUS ? 255 : 0;
    }
  }
  /* The image calls g_free() once the pool has read the pixels. */
  TidlInferImage *image = tidlinfer_image_new("GRAY8", WIDTH, HEIGHT, (const guint8 *[]){pixels},
                                              (int[]){WIDTH}, g_free, pixels, error);
  if (image == NULL)
    g_free(pixels);
  return image;
}

static gboolean print_result(int number, const TidlInferResult *result, GError **error) {
  if (tidlinfer_result_get_error(result) != NULL) {
    g_propagate_error(error, g_error_copy(tidlinfer_result_get_error(result)));
    return FALSE;
  }
  const TidlInferObject *object;
  for (guint i = 0; (object = tidlinfer_result_get_object(result, i)) != NULL; i++)
    g_print("frame %d: %s at %.0f,%.0f\n", number, object->label,
            object->box.x + object->box.width / 2, object->box.y + object->box.height / 2);
  return TRUE;
}

static gboolean run(TidlInferPool *pool, TidlInferDescription *description, GError **error) {
  g_autoptr(TidlInferStream) stream = tidlinfer_stream_new(pool);
  const int capacity = (int)tidlinfer_pool_get_capacity(pool);
  for (int pushed = 0, popped = 0; popped < FRAMES; popped++) {
    /* Keep enough frames in flight for every device to have work. */
    for (; pushed < FRAMES && pushed - popped < capacity; pushed++) {
      g_autoptr(TidlInferImage) image = draw_frame(pushed, error);
      if (image == NULL || !tidlinfer_stream_push_image(stream, description, image, NULL, error))
        return FALSE;
    }
    if (pushed == FRAMES)
      tidlinfer_stream_drain(stream);
    g_autoptr(TidlInferResult) result = tidlinfer_stream_pop(stream);
    if (!print_result(popped, result, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean find_ball(const char *device, GError **error) {
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  if (!tidlinfer_options_set(options, "device", device, error))
    return FALSE;
  g_autoptr(TidlInferModel) model = tidlinfer_model_load("ball", options, error);
  if (model == NULL)
    return FALSE;
  g_autoptr(TidlInferDescription) description = tidlinfer_description_new(model, options, error);
  if (description == NULL)
    return FALSE;
  g_autoptr(TidlInferPool) pool = tidlinfer_pool_new(model, options, error);
  return pool != NULL && run(pool, description, error);
}

int main(int argc, char **argv) {
  g_autoptr(GError) error = NULL;
  if (find_ball(argc > 1 ? argv[1] : "auto", &error))
    return 0;
  g_printerr("%s\n", error->message);
  return 1;
}
