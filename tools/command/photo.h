/* Tells a photo by its content, and reads how it was held. */
#pragma once

#include <gst/video/video.h>

#include <stdio.h>

typedef struct {
  /* The element that decodes it, or NULL to let GStreamer choose. */
  const char *decoder;
  /* What turns it upright, from its EXIF data. */
  GstVideoOrientationMethod orientation;
} Photo;

/* Returns FALSE if `file` is no photo. */
gboolean photo_examine(FILE *file, Photo *photo);
