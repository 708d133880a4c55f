/* The properties of `tidlsrc`, and what they come to when it starts. */
#pragma once

#include "location.h"
#include "tap.h"

#include <gst/gst.h>

GST_DEBUG_CATEGORY_EXTERN(tdl_source_debug);
#define GST_CAT_DEFAULT tdl_source_debug

typedef enum {
  TDL_SOURCE_LOCATION = 1,
  TDL_SOURCE_PASSWORD,
  TDL_SOURCE_PASSWORD_FILE,
  TDL_SOURCE_CAMERA_CAPS,
  TDL_SOURCE_CAMERA_TIMEOUT,
  TDL_SOURCE_RECONNECT_LIMIT,
  TDL_SOURCE_MAX_DELAY,
  TDL_SOURCE_SKIP_STILL,
  TDL_SOURCE_IGNORE,
  TDL_SOURCE_DROPPED,
  TDL_SOURCE_N_PROPERTIES,
} TdlSourceProperty;

/* Only `ignore` changes. It is counted: a connection that is slow to close outlives the element. */
typedef struct {
  TdlLocationKind kind;
  char *path;            /* Of a file or device, or the name of libcamera's camera. Or NULL. */
  char *uri;             /* Without a login that the source can take apart. Or NULL. */
  char *user, *password; /* Each may be NULL. */
  char *parameters;      /* The secret end of `uri`, or NULL. */
  GstCaps *camera_caps;  /* Or NULL. */
  double camera_timeout, reconnect_limit; /* Seconds; the limit is negative if there is none. */
  GstClockTime max_delay;
  TdlTap *tap; /* NULL unless an element downstream wants the compressed frames. */
  gboolean skips_still;
  char *ignore; /* Only for the two functions below, which any thread may call. */
} TdlSourceSettings;

void tdl_source_install_properties(GObjectClass *class);
/* The `location` property without its secrets. */
char *tdl_source_show_location(const char *location);

/* `values` has one for each TdlSourceProperty. */
TdlSourceSettings *tdl_source_settings_new(const GValue *values, GError **error);
void tdl_source_settings_set_ignore(TdlSourceSettings *settings, const char *ignore);
char *tdl_source_settings_dup_ignore(const TdlSourceSettings *settings);
TdlSourceSettings *tdl_source_settings_ref(TdlSourceSettings *settings);
void tdl_source_settings_unref(TdlSourceSettings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlSourceSettings, tdl_source_settings_unref)
