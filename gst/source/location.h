/* What a location of `tidlsrc` stands for. The command asks too, to know which inputs are live. */
#pragma once

#include <glib.h>

#define TDL_LIBCAMERA_PREFIX "libcamera:"

/* What an open camera takes, unless it is RTSP over UDP. */
#define TDL_DESCRIPTORS_PER_CAMERA 8

typedef enum {
  TDL_LOCATION_FILE,      /* A path, a file: URI, or `-` for standard input. */
  TDL_LOCATION_WEB_PHOTO, /* An HTTP address that is named like a photo, */
  TDL_LOCATION_WEB_VIDEO, /* or like a video file. */
  TDL_LOCATION_OTHER_URI,
  /* The rest are cameras, which can be connected to again. */
  TDL_LOCATION_DEVICE,
  TDL_LOCATION_LIBCAMERA,
  TDL_LOCATION_NETWORK,
} TdlLocationKind;

TdlLocationKind tdl_location_get_kind(const char *location);
/* The path that it names, or NULL if it is an address. */
char *tdl_location_get_path(const char *location);

/* Whether a file's name has the extension of a photo, and of any photo or video. */
gboolean tdl_name_is_photo(const char *name);
gboolean tdl_name_is_media(const char *name);

static inline gboolean tdl_location_is_camera(TdlLocationKind kind) {
  return kind >= TDL_LOCATION_DEVICE;
}
