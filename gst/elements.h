/* What the plugin's elements have in common. */
#pragma once

#include <gst/video/video.h>

/* The formats that tidlinfer reads and tidloverlay draws on. */
#define TDL_VIDEO_FORMATS                                                                      \
  "{ NV12, NV21, I420, YV12, Y42B, Y444, YUY2, UYVY, RGB, BGR, RGBx, BGRx, xRGB, xBGR, RGBA, " \
  "BGRA, ARGB, ABGR, GRAY8 }"

#define TDL_ELEMENT_AUTHOR "The tidlinfer project"
