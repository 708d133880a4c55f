/* What every public header needs: the export mark, the error domain and the box. */
#pragma once

#include <glib-object.h>

G_BEGIN_DECLS

#define TIDLINFER_API __attribute__((visibility("default")))

#define TIDLINFER_ERROR (tidlinfer_error_quark())

/**
 * TidlInferError:
 * @TIDLINFER_ERROR_FILE: a file is missing or cannot be read
 * @TIDLINFER_ERROR_INVALID_MODEL: the model is empty, truncated or inconsistent
 * @TIDLINFER_ERROR_UNSUPPORTED: the model is sound, but needs something that is not implemented
 * @TIDLINFER_ERROR_LIMIT: a size is past a stated limit, or memory ran out
 * @TIDLINFER_ERROR_SETTING: an option is unknown, malformed, or needed and missing
 * @TIDLINFER_ERROR_INPUT: an image, region or tensor does not suit the model
 * @TIDLINFER_ERROR_DEVICE: a device is absent, taken or failed
 */
typedef enum {
  TIDLINFER_ERROR_FILE,
  TIDLINFER_ERROR_INVALID_MODEL,
  TIDLINFER_ERROR_UNSUPPORTED,
  TIDLINFER_ERROR_LIMIT,
  TIDLINFER_ERROR_SETTING,
  TIDLINFER_ERROR_INPUT,
  TIDLINFER_ERROR_DEVICE,
} TidlInferError;

TIDLINFER_API GQuark tidlinfer_error_quark(void);

/**
 * TidlInferBox:
 *
 * A rectangle in frame pixels. Pixel (0, 0) covers the square from 0 to 1.
 */
typedef struct {
  float x, y, width, height;
} TidlInferBox;

#define TIDLINFER_TYPE_BOX (tidlinfer_box_get_type())
TIDLINFER_API GType tidlinfer_box_get_type(void);

G_END_DECLS
