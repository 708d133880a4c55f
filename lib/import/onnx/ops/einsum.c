/* Einsum of one or two inputs, as sums, transposes and one matrix product. */
#include <string.h>

#include "import/onnx/operators.h"

/* A label for each axis. The axes of an ellipsis are '0', '1' and so on, counted from its end. */
typedef struct {
  char text[TDL_MAX_RANK + 1];
} Labels;

typedef struct {
  TdlValue *value;
  Labels labels;
} Term;

static gboolean has(const Labels *labels, char label) {
  return strchr(labels->text, label) != NULL;
}

static void append(TdlOnnxNode *node, Labels *labels, char label) {
  const gsize length = strlen(labels->text);
  if (has(labels, label))
    tdl_onnx_refuse(node, "a diagonal");
  else if (length == TDL_MAX_RANK)
    tdl_onnx_refuse(node, "a tensor of more than %d dimensions", TDL_MAX_RANK);
  else
    labels->text[length] = label;
}

static Labels parse_labels(TdlOnnxNode *node, const char *text, int ellipsis_rank) {
  Labels labels = {0};
  for (const char *at = text; *at != '\0' && !tdl_onnx_failed(node); at++) {
    if (g_str_has_prefix(at, "...")) {
      for (int i = ellipsis_rank - 1; i >= 0; i--)
        append(node, &labels, (char)('0' + i));
      at += 2;
    } else if (g_ascii_isalpha(*at)) {
      append(node, &labels, *at);
    } else if (*at != ' ') {
      tdl_onnx_invalid(node, "the equation is malformed");
    }
  }
  return labels;
}

/* Without an arrow, the result has the ellipsis and then the letters that occur once. */
static Labels implied_labels(TdlOnnxNode *node, const Term terms[2], int ellipsis_rank) {
  Labels labels = parse_labels(node, "...", ellipsis_rank);
  for (int letter = 'A'; letter <= 'z'; letter++)
    if (has(&terms[0].labels, (char)letter) != has(&terms[1].labels, (char)letter))
      append(node, &labels, (char)letter);
  return labels;
}

static int axis_of(const Term *term, char label) {
  return (int)(strchr(term->labels.text, label) - term->labels.text);
}

/* Those of `labels` that are, or are not, in `others`. */
static Labels filter(const Labels *labels, const Labels *others, gboolean in_others) {
  Labels kept = {0};
  for (gsize i = 0, count = 0; labels->text[i] != '\0'; i++)
    if (has(others, labels->text[i]) == in_others)
      kept.text[count++] = labels->text[i];
  return kept;
}

static Labels join(TdlOnnxNode *node, Labels first, const Labels *second, const Labels *third) {
  for (const char *at = second->text; *at != '\0'; at++)
    append(node, &first, *at);
  for (const char *at = third->text; *at != '\0'; at++)
    append(node, &first, *at);
  return first;
}

/* Sums over the axes that neither the other term nor the result has. */
static Term sum_unused(TdlGraph *graph, const Term *term, const Labels *other,
                       const Labels *result) {
  const Labels own = filter(&term->labels, other, FALSE), unused = filter(&own, result, FALSE);
  guint axes = 0;
  for (const char *at = unused.text; *at != '\0'; at++)
    axes |= 1u << axis_of(term, *at);
  if (axes == 0)
    return *term;
  return (Term){
      tdl_add_squeeze(graph, tdl_add_reduce(graph, TDL_REDUCE_SUM, term->value, axes), axes),
      filter(&term->labels, &unused, FALSE)};
}

/* `order` has the term's own labels. */
static TdlValue *arrange(TdlGraph *graph, const Term *term, Labels order) {
  int perm[TDL_MAX_RANK] = {0};
  for (int i = 0; order.text[i] != '\0'; i++)
    perm[i] = axis_of(term, order.text[i]);
  return tdl_add_transpose(graph, term->value, perm);
}

/* The term as [batch..., rows, columns]. */
static TdlValue *as_matrices(TdlOnnxNode *node, const Term *term, const Labels *batch,
                             const Labels *rows, const Labels *columns) {
  TdlValue *x = arrange(node->graph, term, join(node, *batch, rows, columns));
  const int first = (int)strlen(batch->text), second = first + (int)strlen(rows->text);
  if (first + 2 > TDL_MAX_RANK)
    return tdl_onnx_refuse(node, "a tensor of more than %d dimensions", TDL_MAX_RANK);
  const TdlShape shape = tdl_onnx_shape(x);
  TdlShape matrices = shape;
  matrices.rank = first + 2;
  matrices.dims[first] = tdl_onnx_volume(&shape, first, second);
  matrices.dims[first + 1] = tdl_onnx_volume(&shape, second, shape.rank);
  return tdl_add_reshape(node->graph, x, matrices);
}

static int size_of(const Term *term, char label) {
  return tdl_onnx_shape(term->value).dims[axis_of(term, label)];
}

static Term multiply(TdlOnnxNode *node, const Term *a, const Term *b, const Labels *result) {
  const Labels shared = filter(&a->labels, &b->labels, TRUE);
  const Labels batch = filter(&shared, result, TRUE), inner = filter(&shared, result, FALSE);
  const Labels rows = filter(&a->labels, &shared, FALSE);
  const Labels columns = filter(&b->labels, &shared, FALSE);
  for (const char *at = inner.text; *at != '\0'; at++)
    if (size_of(a, *at) != size_of(b, *at))
      tdl_onnx_refuse(node, "summing over axes of different sizes");
  TdlValue *left = as_matrices(node, a, &batch, &rows, &inner);
  TdlValue *y =
      tdl_onnx_matmul(node, left, as_matrices(node, b, &batch, &inner, &columns), NULL, NULL);

  const Labels labels = join(node, batch, &rows, &columns);
  TdlShape shape = tdl_onnx_shape(y);
  for (shape.rank = (int)strlen(batch.text); labels.text[shape.rank] != '\0'; shape.rank++) {
    const char label = labels.text[shape.rank];
    shape.dims[shape.rank] = size_of(has(&rows, label) ? a : b, label);
  }
  return (Term){tdl_add_reshape(node->graph, y, shape), labels};
}

TdlValue *tdl_onnx_einsum(TdlOnnxNode *node) {
  g_auto(GStrv) sides = g_strsplit(tdl_onnx_string(node, "equation", ""), "->", 2);
  g_auto(GStrv) texts = g_strsplit(sides[0] != NULL ? sides[0] : "", ",", 3);
  if (node->n_inputs > 2)
    return tdl_onnx_refuse(node, "a product of more than two inputs");
  if (g_strv_length(texts) != node->n_inputs || node->inputs[node->n_inputs - 1] == NULL)
    return tdl_onnx_invalid(node, "the equation does not fit the inputs");

  Term terms[2] = {0};
  int ellipsis_rank = 0;
  for (guint i = 0; i < node->n_inputs; i++) {
    const int rank = node->inputs[i]->type.shape.rank;
    const int unnamed = rank - (int)strlen(parse_labels(node, texts[i], 0).text);
    terms[i] = (Term){node->inputs[i], parse_labels(node, texts[i], unnamed)};
    ellipsis_rank = MAX(ellipsis_rank, unnamed);
    if (strlen(terms[i].labels.text) != (gsize)rank)
      return tdl_onnx_invalid(node, "the equation does not fit the inputs");
  }
  const Labels result = sides[0] != NULL && sides[1] != NULL
                            ? parse_labels(node, sides[1], ellipsis_rank)
                            : implied_labels(node, terms, ellipsis_rank);

  Term total = sum_unused(node->graph, &terms[0], &terms[1].labels, &result);
  if (node->n_inputs == 2) {
    const Term second = sum_unused(node->graph, &terms[1], &total.labels, &result);
    total = multiply(node, &total, &second, &result);
  }
  if (filter(&result, &total.labels, FALSE).text[0] != '\0')
    return tdl_onnx_invalid(node, "the result has a label that no input has");
  return arrange(node->graph, &total, result);
}
