#include "location.h"

#include "address.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define PHOTOS "jpe?g|png|webp|hei[cf]|avif|bmp|tiff?"
#define VIDEOS "mp4|mov|mkv|webm|avi"
/* On the web, some of these are streams. */
#define OTHER_MEDIA "p[gnp]m|gif|m4v|ts|mpg|flv|ogv|h26[45]|mjpe?g"
#define WEB_FILE(extensions) "^https?://[^/?#]*/[^?#]*\\.(" extensions ")([?#]|$)"

enum { VIDEO4LINUX_MAJOR = 81 };

static gboolean matches(const char *pattern, const char *text) {
  return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

gboolean tdl_name_is_photo(const char *name) {
  return matches("\\.(" PHOTOS ")\\z", name);
}

gboolean tdl_name_is_media(const char *name) {
  return matches("\\.(" PHOTOS "|" VIDEOS "|" OTHER_MEDIA ")\\z", name);
}

char *tdl_location_get_path(const char *location) {
  if (g_file_test(location, G_FILE_TEST_EXISTS))
    return g_strdup(location);
  if (matches("^file://", location))
    return g_filename_from_uri(location, NULL, NULL);
  return matches("^([a-z][a-z0-9+.-]*://|" TDL_LIBCAMERA_PREFIX ")", location) ? NULL
                                                                               : g_strdup(location);
}

/* Whether a stream ends is not known before it is opened, so any that is not named like a file is
 * taken for a camera. */
TdlLocationKind tdl_location_get_kind(const char *location) {
  g_autofree char *path = tdl_location_get_path(location);
  struct stat status;
  if (path)
    return stat(path, &status) == 0 && S_ISCHR(status.st_mode) &&
                   major(status.st_rdev) == VIDEO4LINUX_MAJOR
               ? TDL_LOCATION_DEVICE
               : TDL_LOCATION_FILE;
  if (matches("^" TDL_LIBCAMERA_PREFIX, location))
    return TDL_LOCATION_LIBCAMERA;
  g_autoptr(TdlAddress) address = tdl_address_parse(location);
  const char *uri = address ? address->uri : location;
  if (matches(WEB_FILE(PHOTOS), uri))
    return TDL_LOCATION_WEB_PHOTO;
  if (matches(WEB_FILE(VIDEOS), uri))
    return TDL_LOCATION_WEB_VIDEO;
  return matches("^(https?|rtsp[a-z]*|rtmp[a-z]*|rtp|rist|srt|udp):", uri) ? TDL_LOCATION_NETWORK
                                                                           : TDL_LOCATION_OTHER_URI;
}
