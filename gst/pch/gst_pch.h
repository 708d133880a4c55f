/* Precompiled: reading GStreamer's headers takes longer than compiling most of our files. */

/* Python and decodebin need GValueArray, and a file would ask for this too late. */
#define GLIB_DISABLE_DEPRECATION_WARNINGS
#include <gst/video/video.h>
