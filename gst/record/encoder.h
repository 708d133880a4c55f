/* The formats of video files, and the elements that make them. The command links this too. */
#pragma once

#include <gst/gst.h>

typedef struct TdlVideoFormat TdlVideoFormat;

/* By the extension of `path`, in either case; NULL if there is no such format. */
const TdlVideoFormat *tdl_video_format_find(const char *path);
/* Such as ".mp4, .mov". */
char *tdl_video_format_list(void);
gboolean tdl_video_format_is_installed(const TdlVideoFormat *format);

/* A floating bin from raw video to the bytes of a file, which has the size of the first frame. If
 * `may_be_cut`, little is held back, and the file plays without its end. */
GstElement *tdl_encoder_new(const TdlVideoFormat *format, gboolean may_be_cut, GError **error);
/* The same from raw video to packets that are fit for the following, with none held back. */
GstElement *tdl_encoder_new_for_packets(GError **error);
/* The same from packets to an MP4 file that may be cut. `parser` names their element, or is NULL.
 */
GstElement *tdl_muxer_new(const char *parser, GError **error);

/* Starts such a bin outside any pipeline, between two pads of the caller's. */
void tdl_encoder_start(GstElement *bin, GstPad *input, GstPad *output, GstCaps *caps);
