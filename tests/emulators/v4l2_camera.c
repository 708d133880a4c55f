/* An emulated Video4Linux camera at /dev/video0, for LD_PRELOAD. It answers the driver's calls that
 * `v4l2src` makes, and gives frames by read().
 *
 * TDL_CAMERA_MODES lists its formats, as in "YUYV 320x240 5 a.yuv,MJPG 320x240 30 a.jpg": the code,
 * size and rate of each, and the file that is its every frame. While that file is missing, the
 * camera is unplugged. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
/* A character device that is always ready, and that nothing else here opens. */
#define STAND_IN "/dev/zero"

enum { MAX_MODES = 4, VIDEO4LINUX_MAJOR = 81 };

typedef struct {
  __u32 code, width, height, rate;
  char file[256];
} Mode;

static Mode modes[MAX_MODES];
static unsigned n_modes;
static const Mode *current = modes;
static dev_t stand_in;

__attribute__((constructor)) static void read_modes(void) {
  struct stat64 status;
  if (REAL(stat64)(STAND_IN, &status) == 0)
    stand_in = status.st_rdev;
  for (const char *text = getenv("TDL_CAMERA_MODES"); text && n_modes < MAX_MODES; n_modes++) {
    Mode *mode = &modes[n_modes];
    char *end;
    mode->code = v4l2_fourcc(text[0], text[1], text[2], text[3]);
    mode->width = strtoul(text + 4, &end, 10);
    mode->height = strtoul(end + 1, &end, 10);
    mode->rate = strtoul(end, &end, 10);
    snprintf(mode->file, sizeof mode->file, "%.*s", (int)strcspn(end + 1, ","), end + 1);
    text = strchr(end, ',') ? strchr(end, ',') + 1 : NULL;
  }
}

static int fail(int code) {
  errno = code;
  return -1;
}

/* A real camera of that name is never reached. */
static const char *redirect(const char *path) {
  if (strcmp(path, "/dev/video0") != 0)
    return path;
  return access(current->file, F_OK) == 0 ? STAND_IN : current->file;
}

static int is_camera(int descriptor) {
  struct stat64 status;
  return fstat64(descriptor, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == stand_in;
}

static const Mode *find_mode(__u32 code) {
  for (unsigned i = 0; i < n_modes; i++) {
    if (modes[i].code == code)
      return &modes[i];
  }
  return modes;
}

static int give_format(struct v4l2_format *format, const Mode *mode) {
  const int is_jpeg = mode->code == V4L2_PIX_FMT_MJPEG;
  format->fmt.pix =
      (struct v4l2_pix_format){.width = mode->width,
                               .height = mode->height,
                               .pixelformat = mode->code,
                               .field = V4L2_FIELD_NONE,
                               .bytesperline = is_jpeg ? 0 : 2 * mode->width,
                               .sizeimage = 2 * mode->width * mode->height,
                               .colorspace = is_jpeg ? V4L2_COLORSPACE_JPEG : V4L2_COLORSPACE_SRGB};
  return 0;
}

static int list_format(struct v4l2_fmtdesc *format) {
  if (format->index >= n_modes)
    return fail(EINVAL);
  format->pixelformat = modes[format->index].code;
  format->flags = format->pixelformat == V4L2_PIX_FMT_MJPEG ? V4L2_FMT_FLAG_COMPRESSED : 0;
  return 0;
}

static int list_size(struct v4l2_frmsizeenum *size) {
  const Mode *mode = find_mode(size->pixel_format);
  size->type = V4L2_FRMSIZE_TYPE_DISCRETE;
  size->discrete = (struct v4l2_frmsize_discrete){mode->width, mode->height};
  return size->index == 0 ? 0 : fail(EINVAL);
}

static int list_rate(struct v4l2_frmivalenum *rate) {
  rate->type = V4L2_FRMIVAL_TYPE_DISCRETE;
  rate->discrete = (struct v4l2_fract){1, find_mode(rate->pixel_format)->rate};
  return rate->index == 0 ? 0 : fail(EINVAL);
}

static int answer(__u32 request, void *argument) {
  const __u32 abilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_READWRITE;
  struct v4l2_format *format = argument;
  switch (request) {
  case VIDIOC_QUERYCAP:
    *(struct v4l2_capability *)argument =
        (struct v4l2_capability){.driver = "emulator", .capabilities = abilities};
    return 0;
  case VIDIOC_ENUM_FMT:
    return list_format(argument);
  case VIDIOC_ENUM_FRAMESIZES:
    return list_size(argument);
  case VIDIOC_ENUM_FRAMEINTERVALS:
    return list_rate(argument);
  case VIDIOC_TRY_FMT:
    return give_format(format, find_mode(format->fmt.pix.pixelformat));
  case VIDIOC_S_FMT:
    current = find_mode(format->fmt.pix.pixelformat);
    return give_format(format, current);
  case VIDIOC_G_FMT:
    return give_format(format, current);
  case VIDIOC_G_PARM:
  case VIDIOC_S_PARM:
    ((struct v4l2_streamparm *)argument)->parm.capture = (struct v4l2_captureparm){
        .capability = V4L2_CAP_TIMEPERFRAME, .timeperframe = {1, current->rate}};
    return 0;
  default:
    return fail(ENOTTY);
  }
}

/* The parameters have the names that the C library declares. */

EXPORT int ioctl(int fd, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  return is_camera(fd) ? answer((__u32)request, argument) : REAL(ioctl)(fd, request, argument);
}

EXPORT ssize_t read(int fd, void *buf, size_t nbytes) {
  if (!is_camera(fd))
    return REAL(read)(fd, buf, nbytes);
  usleep(1000000 / current->rate);
  FILE *frame = fopen(current->file, "rb");
  if (!frame)
    return fail(ENODEV);
  const size_t size = fread(buf, 1, nbytes, frame);
  fclose(frame);
  memset((char *)buf + size, 0, nbytes - size); /* `v4l2src` throws a short read away. */
  return (ssize_t)nbytes;
}

EXPORT int stat64(const char *file, struct stat64 *buf) {
  const char *path = redirect(file);
  const int result = REAL(stat64)(path, buf);
  if (path != file)
    buf->st_rdev = makedev(VIDEO4LINUX_MAJOR, 0);
  return result;
}

EXPORT int open64(const char *file, int oflag, ...) {
  va_list arguments;
  va_start(arguments, oflag);
  const mode_t mode = va_arg(arguments, mode_t);
  va_end(arguments);
  return REAL(open64)(redirect(file), oflag, mode);
}

/* What a fortified program calls when it gives no mode. */
EXPORT int __open64_2(const char *file, int oflag);
EXPORT int __open64_2(const char *file, int oflag) {
  return open64(file, oflag, 0);
}
