#pragma once

#include <tidlinfer/image.h>
#include <tidlinfer/options.h>

G_BEGIN_DECLS

/**
 * TidlInferTuner:
 *
 * Learns from sample frames which layers of a float model can run in 8 bits. It is for one thread
 * at a time, and works on that thread.
 */
#define TIDLINFER_TYPE_TUNER (tidlinfer_tuner_get_type())
TIDLINFER_API
G_DECLARE_FINAL_TYPE(TidlInferTuner, tidlinfer_tuner, TIDLINFER, TUNER, GObject)

/**
 * tidlinfer_tuner_new: (constructor)
 * @path: (type filename): as for tidlinfer_model_load()
 * @options: (nullable): those of the model and of its description are read
 *
 * Returns: (transfer full): the tuner, or %NULL with an error if the model cannot be tuned
 */
TIDLINFER_API TidlInferTuner *tidlinfer_tuner_new(const char *path, const TidlInferOptions *options,
                                                  GError **error);

/**
 * tidlinfer_tuner_add_image:
 * @source: any number; images that follow each other with the same one are frames of a video
 *
 * Offers a frame. The tuner copies a bounded number of them, and holds no reference to @image.
 */
TIDLINFER_API gboolean tidlinfer_tuner_add_image(TidlInferTuner *tuner, TidlInferImage *image,
                                                 guint source, GError **error);

/**
 * TidlInferProgressFunc:
 * @stage: what is being done, for people to read
 * @fraction: how much of that is done, from 0 to 1
 * @user_data: (closure): what was given with the function
 *
 * Returns: %FALSE to cancel
 */
typedef gboolean (*TidlInferProgressFunc)(const char *stage, double fraction, gpointer user_data);

/**
 * tidlinfer_tuner_run:
 * @agreement: how closely results must agree with the float model's, from 0 to 1; 0.95 is usual
 * @progress: (scope call) (closure user_data) (nullable): is called now and then
 *
 * Tunes the model on the frames so far, and writes nothing.
 *
 * Returns: (transfer full): an `a{sv}` with what `tidlinfer tune --json` prints, but for `tuning`
 */
TIDLINFER_API GVariant *tidlinfer_tuner_run(TidlInferTuner *tuner, double agreement,
                                            TidlInferProgressFunc progress, gpointer user_data,
                                            GError **error);

/**
 * tidlinfer_tuner_save:
 *
 * Writes what tidlinfer_tuner_run() found, in one step, to where tidlinfer_model_load() looks.
 *
 * Returns: (transfer full) (type filename): the file
 */
TIDLINFER_API char *tidlinfer_tuner_save(TidlInferTuner *tuner, GError **error);

G_END_DECLS
