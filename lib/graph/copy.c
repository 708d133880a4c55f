/* tdl_copy_strided(): picks a routine for the two axes that matter most, and loops over the rest.
 */
#include "graph/copy.h"

#include <string.h>

#include "graph/axes.h"
#include "simd/unroll.h"

#define VECTOR_BYTES 16
#define CACHE_LINE 64

typedef guint8 Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef guint16 Vector16 __attribute__((vector_size(VECTOR_BYTES)));
typedef guint32 Vector32 __attribute__((vector_size(VECTOR_BYTES)));
typedef guint64 Vector64 __attribute__((vector_size(VECTOR_BYTES)));

#ifdef __clang__
#define SHUFFLE(Type, a, b, ...) (Vector) __builtin_shufflevector((Type)(a), (Type)(b), __VA_ARGS__)
#else
#define SHUFFLE(Type, a, b, ...) \
  (Vector) __builtin_shuffle((Type)(a), (Type)(b), (Type){__VA_ARGS__})
#endif

/* Two axes. For the transposes, a row is contiguous in the target and a column in the source. */
typedef struct {
  TdlAxis rows, columns;
  gsize size; /* Of an element, which may be a whole run of the caller's. */
} Plane;

typedef void (*CopyPlane)(const Plane *plane, const guint8 *source, guint8 *target);

/* Alternates the elements of a and b. */
TDL_INLINE void zip(int size, Vector a, Vector b, Vector *low, Vector *high) {
  if (size == 1) {
    *low = SHUFFLE(Vector, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *high = SHUFFLE(Vector, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  } else if (size == 2) {
    *low = SHUFFLE(Vector16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    *high = SHUFFLE(Vector16, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
  } else {
    *low = SHUFFLE(Vector32, a, b, 0, 4, 1, 5);
    *high = SHUFFLE(Vector32, a, b, 2, 6, 3, 7);
  }
}

TDL_INLINE void unzip(int size, Vector a, Vector b, Vector *even, Vector *odd) {
  if (size == 1) {
    *even = SHUFFLE(Vector, a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    *odd = SHUFFLE(Vector, a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  } else if (size == 2) {
    *even = SHUFFLE(Vector16, a, b, 0, 2, 4, 6, 8, 10, 12, 14);
    *odd = SHUFFLE(Vector16, a, b, 1, 3, 5, 7, 9, 11, 13, 15);
  } else {
    *even = SHUFFLE(Vector32, a, b, 0, 2, 4, 6);
    *odd = SHUFFLE(Vector32, a, b, 1, 3, 5, 7);
  }
}

/* Transposes a dense matrix of `lines` by `length` that fills an even number of vectors. Zipping
 * the two halves moves element i to 2i modulo the last index, and the transpose moves it to
 * i * lines, so log2(lines) zips make one; so do log2(length) unzips. */
TDL_INLINE void transpose_vectors(int size, int lines, int length, Vector *vectors) {
  const int half = lines * length * size / VECTOR_BYTES / 2;
  const gboolean zips = (lines & (lines - 1)) == 0;
  const int rounds = __builtin_ctz(zips ? lines : length);
  TDL_UNROLL
  for (int round = 0; round < rounds; round++) {
    Vector next[16];
    TDL_UNROLL
    for (gssize i = 0; i < half; i++) {
      if (zips)
        zip(size, vectors[i], vectors[half + i], &next[2 * i], &next[2 * i + 1]);
      else
        unzip(size, vectors[2 * i], vectors[2 * i + 1], &next[i], &next[half + i]);
    }
    TDL_UNROLL
    for (int i = 0; i < 2 * half; i++)
      vectors[i] = next[i];
  }
}

/* Where byte `at` of a dense matrix is when its lines of `bytes` lie `stride` apart. */
TDL_INLINE gssize spread(int at, int bytes, gssize stride) {
  return at / bytes * stride + at % bytes;
}

/* A line is half a vector or whole vectors; any other kind must be dense. */
TDL_INLINE void transpose_block(int size, int rows, int columns, const guint8 *source,
                                gssize column_stride, guint8 *target, gssize row_stride) {
  const int count = rows * columns * size / VECTOR_BYTES, half = VECTOR_BYTES / 2;
  Vector vectors[16];
  TDL_UNROLL
  for (int i = 0; i < count; i++) {
    const guint8 *from = source + spread(i * VECTOR_BYTES, rows * size, column_stride);
    if (rows * size == half) {
      guint64 low, high;
      memcpy(&low, from, half);
      memcpy(&high, from + column_stride, half);
      vectors[i] = (Vector)(Vector64){low, high};
    } else {
      memcpy(&vectors[i], from, VECTOR_BYTES);
    }
  }
  transpose_vectors(size, columns, rows, vectors);
  TDL_UNROLL
  for (int i = 0; i < count; i++) {
    guint8 *to = target + spread(i * VECTOR_BYTES, columns * size, row_stride);
    if (columns * size == half) {
      const guint64 low = ((Vector64)vectors[i])[0], high = ((Vector64)vectors[i])[1];
      memcpy(to, &low, half);
      memcpy(to + row_stride, &high, half);
    } else {
      memcpy(to, &vectors[i], VECTOR_BYTES);
    }
  }
}

/* Works in strips that fill a cache line of each target row. The last block along each axis
 * overlaps its neighbour, so there is no scalar tail. */
TDL_INLINE void transpose_plane(int size, int rows, int columns, const Plane *plane,
                                const guint8 *source, guint8 *target) {
  const gssize last_row = plane->rows.count - rows, last_column = plane->columns.count - columns;
  const gssize row_stride = plane->rows.target, column_stride = plane->columns.source;
  const gssize strip = CACHE_LINE / size;
  for (gssize start = 0; start < last_column + columns; start += strip) {
    const gssize end = MIN(start + strip, last_column + columns);
    for (gssize r = 0; r < last_row + rows; r += rows) {
      /* No hardware prefetcher follows so many rows. */
      for (gssize i = 0; i < rows && start + 2 * strip < last_column; i++)
        __builtin_prefetch(
            target + (MIN(r, last_row) + i) * row_stride + (start + 2 * strip) * size, 1);
      for (gssize c = start; c < end; c += columns) {
        const gssize row = MIN(r, last_row), column = MIN(c, last_column);
        transpose_block(size, rows, columns, source + column * column_stride + row * size,
                        column_stride, target + row * row_stride + column * size, row_stride);
      }
    }
  }
}

TDL_INLINE void copy_elements(gsize size, const Plane *plane, const guint8 *source,
                              guint8 *target) {
  const TdlAxis rows = plane->rows, columns = plane->columns;
  for (gssize row = 0; row < rows.count; row++) {
    const guint8 *from = source + row * rows.source;
    guint8 *to = target + row * rows.target;
#pragma GCC unroll 4
    for (gssize column = 0; column < columns.count; column++)
      memcpy(to + column * columns.target, from + column * columns.source, size);
  }
}

/* Elements of `piece` to twice `piece` bytes, as two overlapping moves: a call costs more. */
TDL_INLINE void copy_short_runs(gsize piece, const Plane *plane, const guint8 *source,
                                guint8 *target) {
  const TdlAxis rows = plane->rows, columns = plane->columns;
  const gsize rest = plane->size - piece;
  for (gssize row = 0; row < rows.count; row++) {
    for (gssize column = 0; column < columns.count; column++) {
      const guint8 *from = source + row * rows.source + column * columns.source;
      guint8 *to = target + row * rows.target + column * columns.target;
      memcpy(to, from, piece);
      memcpy(to + rest, from + rest, piece);
    }
  }
}

static void copy_plainly(const Plane *plane, const guint8 *source, guint8 *target) {
  const gsize size = plane->size;
  if (size == 1)
    copy_elements(1, plane, source, target);
  else if (size == 2)
    copy_elements(2, plane, source, target);
  else if (size == 3)
    copy_elements(3, plane, source, target);
  else if (size == 4)
    copy_elements(4, plane, source, target);
  else if (size <= 8)
    copy_short_runs(4, plane, source, target);
  else if (size <= 16)
    copy_short_runs(8, plane, source, target);
  else if (size <= 32)
    copy_short_runs(16, plane, source, target);
  else if (size <= 64)
    copy_short_runs(32, plane, source, target);
  else
    copy_elements(size, plane, source, target);
}

/* Element size, rows and columns of each block, best first. */
/* clang-format off */
#define BLOCKS(X) \
  X(4, 4, 4)   X(4, 8, 3)  X(4, 3, 8)  X(4, 4, 2)  X(4, 2, 4) \
  X(2, 8, 8)   X(2, 8, 2)  X(2, 16, 3) X(2, 2, 8)  X(2, 3, 16) X(2, 4, 4) \
  X(1, 16, 16) X(1, 8, 8) \
  X(1, 16, 2)  X(1, 32, 3) X(1, 16, 4) X(1, 2, 16) X(1, 3, 32) X(1, 4, 16)

#define DEFINE_TRANSPOSE(size, rows, columns) \
  static void transpose_##size##_##rows##x##columns(const Plane *plane, const guint8 *source, \
                                                    guint8 *target) { \
    transpose_plane(size, rows, columns, plane, source, target); \
  }
BLOCKS(DEFINE_TRANSPOSE)

#define LIST_TRANSPOSE(size, rows, columns) \
  {size, rows, columns, transpose_##size##_##rows##x##columns},
static const struct {
  gsize size;
  gssize rows, columns;
  CopyPlane copy;
} transposes[] = {BLOCKS(LIST_TRANSPOSE)};
/* clang-format on */

/* Whether a block's lines of `length` elements suit an axis; see transpose_block(). */
static gboolean lines_fit(gssize length, gssize size, gssize count, gssize stride) {
  if (length * size % (VECTOR_BYTES / 2) == 0)
    return count >= length;
  return count == length && stride == length * size;
}

static CopyPlane find_transpose(const Plane *plane) {
  const gssize size = (gssize)plane->size;
  for (gsize i = 0; i < G_N_ELEMENTS(transposes); i++)
    if (transposes[i].size == plane->size &&
        lines_fit(transposes[i].rows, size, plane->rows.count, plane->columns.source) &&
        lines_fit(transposes[i].columns, size, plane->columns.count, plane->rows.target))
      return transposes[i].copy;
  return NULL;
}

/* Removes an axis from the walk; if there is none, returns one of size 1. */
static TdlAxis take_axis(TdlAxes *walk, int index) {
  if (index < 0)
    return (TdlAxis){.count = 1};
  const TdlAxis axis = walk->axes[index];
  walk->rank--;
  for (int i = index; i < walk->rank; i++)
    walk->axes[i] = walk->axes[i + 1];
  return axis;
}

/* Takes the plane's axes out of the walk. */
static CopyPlane choose_plane(TdlAxes *walk, Plane *plane) {
  const gssize size = (gssize)plane->size;
  plane->columns = take_axis(walk, walk->rank - 1);
  for (int i = 0; i < walk->rank && plane->columns.target == size; i++) {
    plane->rows = walk->axes[i];
    const CopyPlane transpose = plane->rows.source == size ? find_transpose(plane) : NULL;
    if (transpose != NULL) {
      take_axis(walk, i);
      return transpose;
    }
  }
  plane->rows = take_axis(walk, walk->rank - 1);
  /* A very short inner loop costs more than the strided writes of the other order. */
  if (plane->columns.count <= 4 && plane->rows.count > plane->columns.count && size <= 8)
    *plane = (Plane){.rows = plane->columns, .columns = plane->rows, .size = plane->size};
  return copy_plainly;
}

TdlAxes tdl_axes_collapse(const TdlShape *shape, gsize source_size, const gssize *source_strides,
                          gsize target_size, const gssize *target_strides) {
  TdlAxes walk = {0};
  for (int i = 0; i < shape->rank; i++) {
    if (shape->dims[i] == 1)
      continue;
    const TdlAxis axis = {shape->dims[i], source_strides[i] * (gssize)source_size,
                          target_strides[i] * (gssize)target_size};
    int at = walk.rank++;
    for (; at > 0 && walk.axes[at - 1].target < axis.target; at--)
      walk.axes[at] = walk.axes[at - 1];
    walk.axes[at] = axis;
  }
  for (int i = walk.rank - 1; i > 0; i--) {
    TdlAxis *outer = &walk.axes[i - 1], *inner = &walk.axes[i];
    if (outer->source == (gint64)inner->source * inner->count &&
        outer->target == (gint64)inner->target * inner->count) {
      inner->count *= outer->count;
      take_axis(&walk, i - 1);
    }
  }
  return walk;
}

void tdl_copy_strided(const TdlShape *shape, gsize element_size, const void *source,
                      const gssize *source_strides, void *target, const gssize *target_strides) {
  if (tdl_shape_count(shape) == 0)
    return;
  TdlAxes walk =
      tdl_axes_collapse(shape, element_size, source_strides, element_size, target_strides);
  Plane plane = {.size = element_size};
  const TdlAxis *inner = &walk.axes[MAX(walk.rank - 1, 0)];
  if (inner->source == (gssize)element_size && inner->target == (gssize)element_size)
    plane.size *= (gsize)take_axis(&walk, walk.rank - 1).count;

  const CopyPlane copy = choose_plane(&walk, &plane);
  TdlCursor cursor = {0};
  do
    copy(&plane, (const guint8 *)source + cursor.source, (guint8 *)target + cursor.target);
  while (tdl_cursor_next(&cursor, &walk));
}
