#include "tune/agreement.h"

#include <math.h>

#include "graph/elements.h"
#include "vision/geometry.h"
#include "vision/grid.h"

#define LEAST_OVERLAP 0.5f
/* Boxes that overlap this well are the same to a user. */
#define FULL_OVERLAP 0.9f
#define SKETCH_SIZE 8192

static void add_pair(TdlAgreement *agreement, float expected, float found, double likeness) {
  if (MAX(expected, found) < agreement->least_score)
    return;
  agreement->shared += MIN(expected, found) * likeness;
  agreement->total += MAX(expected, found);
  agreement->finds += expected > 0;
}

static guint length_of(const GArray *array) {
  return array != NULL ? array->len : 0;
}

static float score_of_class(const GArray *classes, int class_id) {
  for (guint i = 0; i < length_of(classes); i++)
    if (g_array_index(classes, TidlInferClass, i).class_id == class_id)
      return g_array_index(classes, TidlInferClass, i).score;
  return 0;
}

static void compare_classes(TdlAgreement *agreement, const GArray *expected, const GArray *found) {
  for (guint i = 0; i < length_of(expected); i++) {
    const TidlInferClass *class = &g_array_index(expected, TidlInferClass, i);
    add_pair(agreement, class->score, score_of_class(found, class->class_id), 1);
  }
  for (guint i = 0; i < length_of(found); i++) {
    const TidlInferClass *class = &g_array_index(found, TidlInferClass, i);
    if (score_of_class(expected, class->class_id) == 0)
      add_pair(agreement, 0, class->score, 1);
  }
}

static double compare_masks(const TidlInferMask *a, const TidlInferMask *b) {
  const TdlGrid grid = {a->box, a->columns, a->rows}, other = {b->box, b->columns, b->rows};
  if (!tdl_grid_has_cells(&grid) || !tdl_grid_has_cells(&other))
    return 1;
  g_autofree guint8 *cells = tdl_mask_expand(a), *others = tdl_mask_expand(b);
  double both = 0, either = 0;
  for (int x = 0; x < a->columns; x++) {
    const int column = tdl_cell_at(tdl_grid_x(&grid, x), b->box.x, b->box.width, b->columns);
    for (int y = 0; y < a->rows; y++) {
      const int row = tdl_cell_at(tdl_grid_y(&grid, y), b->box.y, b->box.height, b->rows);
      const gboolean in_b = column >= 0 && row >= 0 && others[(gsize)column * b->rows + row];
      both += cells[(gsize)x * a->rows + y] && in_b;
      either += cells[(gsize)x * a->rows + y] || in_b;
    }
  }
  return either > 0 ? both / either : 1;
}

/* Points are off by a share of the object's size. Those that the model is unsure of count less. */
static double compare_points(const TdlAttribute *a, const TdlAttribute *b,
                             const TidlInferBox *box) {
  const guint size = tdl_attribute_point_size(a);
  const float *p = g_bytes_get_data(a->data, NULL), *q = g_bytes_get_data(b->data, NULL);
  const double reach = hypotf(box->width, box->height);
  double off = 0, total = 0;
  for (gsize i = 0; i < g_bytes_get_size(a->data) / sizeof(float) && reach > 0; i += size) {
    const double weight = size > 2 ? p[i + 2] : 1;
    off += weight * fmin(hypotf(p[i] - q[i], p[i + 1] - q[i + 1]) / reach, 1);
    total += weight;
  }
  return total > 0 ? 1 - off / total : 1;
}

static double compare_numbers(GBytes *a, GBytes *b) {
  const float *p = g_bytes_get_data(a, NULL), *q = g_bytes_get_data(b, NULL);
  double errors = 0, squares = 0;
  for (gsize i = 0; i < g_bytes_get_size(a) / sizeof(float); i++) {
    errors += (double)(p[i] - q[i]) * (p[i] - q[i]);
    squares += (double)p[i] * p[i];
  }
  return errors < squares ? 1 - sqrt(errors / squares) : errors == 0;
}

static double compare_attributes(const TidlInferObject *expected, const TidlInferObject *found) {
  double likeness = 1;
  for (guint i = 0; i < TDL_N_ATTRIBUTES(expected->attributes); i++) {
    const TdlAttribute *a = expected->attributes->pdata[i], *b = tdl_object_find(found, a->name);
    if (b != NULL && a->kind == TDL_KIND_MASK)
      likeness *= compare_masks(&a->mask, &b->mask);
    else if (b == NULL || g_bytes_get_size(a->data) != g_bytes_get_size(b->data))
      return 0;
    else if (a->kind == TDL_KIND_TEXT)
      likeness *= g_bytes_equal(a->data, b->data);
    else if (tdl_attribute_point_size(a) > 0)
      likeness *= compare_points(a, b, &expected->box);
    else
      likeness *= compare_numbers(a->data, b->data);
  }
  return likeness;
}

/* Each expected object in turn, best first, takes the free one of its class that it overlaps most.
 */
static void compare_objects(TdlAgreement *agreement, const GArray *expected, const GArray *found) {
  g_autofree gboolean *is_taken = g_new0(gboolean, length_of(found));
  for (guint i = 0; i < length_of(expected); i++) {
    const TidlInferObject *object = &g_array_index(expected, TidlInferObject, i);
    int best = -1;
    float most = LEAST_OVERLAP;
    for (guint k = 0; k < length_of(found); k++) {
      const TidlInferObject *other = &g_array_index(found, TidlInferObject, k);
      const float overlap = tdl_box_iou(&object->box, &other->box);
      if (is_taken[k] || other->class_id != object->class_id || !(overlap >= most))
        continue;
      best = (int)k;
      most = overlap;
    }
    if (best < 0) {
      add_pair(agreement, object->score, 0, 0);
      continue;
    }
    is_taken[best] = TRUE;
    const TidlInferObject *match = &g_array_index(found, TidlInferObject, best);
    add_pair(agreement, object->score, match->score,
             MIN(most / FULL_OVERLAP, 1) * compare_attributes(object, match));
  }
  for (guint k = 0; k < length_of(found); k++)
    if (!is_taken[k])
      add_pair(agreement, 0, g_array_index(found, TidlInferObject, k).score, 0);
}

static const TidlInferObject *find_segment(const GArray *segments, int class_id) {
  for (guint i = 0; i < length_of(segments); i++)
    if (g_array_index(segments, TidlInferObject, i).class_id == class_id)
      return &g_array_index(segments, TidlInferObject, i);
  return NULL;
}

/* A segment's score is its share of the picture, which may well be small. */
static void compare_segments(TdlAgreement *agreement, const GArray *expected, const GArray *found) {
  for (guint i = 0; i < length_of(expected); i++) {
    const TidlInferObject *segment = &g_array_index(expected, TidlInferObject, i);
    const TidlInferObject *match = find_segment(found, segment->class_id);
    agreement->shared += match != NULL ? segment->score * compare_attributes(segment, match) : 0;
    agreement->total += segment->score;
    agreement->finds++;
  }
  for (guint i = 0; i < length_of(found); i++)
    if (find_segment(expected, g_array_index(found, TidlInferObject, i).class_id) == NULL)
      agreement->total += g_array_index(found, TidlInferObject, i).score;
}

void tdl_agreement_add(TdlAgreement *agreement, const TdlFindings *expected,
                       const TdlFindings *found) {
  compare_classes(agreement, expected->classes, found->classes);
  compare_objects(agreement, expected->objects, found->objects);
  compare_segments(agreement, expected->segments, found->segments);
  if (expected->whole.attributes != NULL)
    add_pair(agreement, 1, 1, compare_attributes(&expected->whole, &found->whole));
}

GArray *tdl_sketch(const TdlTensor *tensor) {
  const gsize count = tdl_shape_count(&tensor->type.shape), size = MIN(count, SKETCH_SIZE);
  const TdlElements elements = {tensor->data, tensor->type.dtype};
  GArray *sketch = g_array_sized_new(FALSE, FALSE, sizeof(float), (guint)size);
  g_array_set_size(sketch, (guint)size);
  /* One from each run, at a place that no layout has a rhythm in common with. */
  for (guint32 i = 0; i < size; i++) {
    const gsize at = (gsize)((guint64)i * count / size) + (i * 2654435761u >> 8) % (count / size);
    g_array_index(sketch, float, i) = (float)tdl_get_real(&elements, at);
  }
  return sketch;
}

void tdl_deviation_add(TdlDeviation *deviation, const GArray *expected, const GArray *found) {
  for (guint i = 0; i < expected->len; i++) {
    const double x = g_array_index(expected, float, i), y = g_array_index(found, float, i);
    if (!isfinite(x))
      continue;
    deviation->count++;
    deviation->sum += x;
    deviation->squares += x * x;
    deviation->squared_errors += (x - y) * (x - y);
  }
}

double tdl_deviation_share(const TdlDeviation *deviation) {
  if (deviation->squared_errors == 0)
    return 0;
  /* A tensor that hardly varies is measured against a small part of its size. */
  const double spread = deviation->squares - deviation->sum * deviation->sum / deviation->count;
  return fmin(deviation->squared_errors / fmax(spread, 1e-4 * deviation->squares), 1);
}
