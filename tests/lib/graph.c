/* Building, folding, editing, checking and running graphs. */
#include <string.h>

#include "graph/build.h"
#include "support/data.h"
#include "support/runner.h"

static const TdlUnary NEG = {TDL_UNARY_NEG}, ABSOLUTE = {TDL_UNARY_ABS};

static TdlValue *add_input(TdlGraph *graph, TdlShape shape) {
  return tdl_graph_add_input(graph, "x", &(TdlType){TDL_F32, shape});
}

static void assert_sound(const TdlGraph *graph) {
  g_autoptr(GError) error = NULL;
  tdl_graph_verify(graph, &error);
  g_assert_no_error(error);
}

static void test_errors_are_sticky(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *a = add_input(graph, TDL_SHAPE(2)), *b = add_input(graph, TDL_SHAPE(3));
  tdl_graph_set_origin(graph, "layer", 0);
  TdlValue *y = tdl_add_binary(graph, TDL_BINARY_ADD, a, b);
  g_assert_null(tdl_add_squeeze(graph, tdl_add_transpose(graph, y, (int[]){0}), 1));
  g_assert_null(tdl_add_unary(graph, NEG, a));
  g_autoptr(GError) error = NULL;
  g_assert_false(tdl_graph_check(graph, &error));
  g_assert_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL);
  g_assert_cmpstr(error->message, ==,
                  "layer: binary(float32 2, float32 3): the shapes do not broadcast");
  g_assert_nonnull(tdl_add_unary(graph, NEG, a));
}

static void test_idle_nodes_are_not_added(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *x = add_input(graph, TDL_SHAPE(2, 2, 2));
  g_assert_true(tdl_add_reshape(graph, x, x->type.shape) == x);
  g_assert_true(tdl_add_slice(graph, x, 1, 0, 2) == x);
  g_assert_true(tdl_add_cast(graph, x, TDL_F32) == x);
  g_assert_cmpuint(graph->n_nodes, ==, 0);
  TdlValue *turned = tdl_add_transpose(graph, x, (int[]){1, 2, 0});
  g_assert_true(tdl_add_transpose(graph, turned, (int[]){2, 0, 1}) == x);
  const TdlNode *merged = tdl_add_transpose(graph, turned, (int[]){0, 2, 1})->producer;
  g_assert_true(merged->inputs[0] == x);
  g_assert_cmpmem(merged->attrs.perm, 3 * sizeof(int), ((int[]){1, 0, 2}), 3 * sizeof(int));
}

/* Stored ones, so each real value is the scale of its channel: 1, 2, 3 or 4. */
static TdlValue *add_weights(TdlGraph *graph, TdlShape shape, int axis) {
  const gsize count = tdl_shape_count(&shape);
  g_autoptr(GBytes) bytes = g_bytes_new_take(memset(g_malloc(count), 1, count), count);
  const TdlChannelQuant channels = {axis, (float[]){1, 2, 3, 4}, (gint32[]){0, 0, 0, 0}};
  return tdl_graph_add_channel_constant(graph, "w", &(TdlType){TDL_I8, shape}, bytes, &channels);
}

static void assert_weights(const TdlValue *value, int axis, const char *digits) {
  g_assert_cmpint(value->channels != NULL ? value->channels->axis : -1, ==, axis);
  g_assert_cmpuint(tdl_shape_count(&value->type.shape), ==, strlen(digits));
  for (gsize i = 0; digits[i] != '\0'; i++)
    g_assert_cmpfloat(tdl_value_real(value, i), ==, digits[i] - '0');
}

static void test_moves_keep_channels(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *w = add_weights(graph, TDL_SHAPE(4, 2), 0);
  TdlValue *turned = tdl_add_transpose(graph, w, (int[]){1, 0});
  assert_weights(turned, 1, "12341234");
  assert_weights(tdl_add_reshape(graph, w, TDL_SHAPE(1, 4, 1, 2)), 1, "11223344");
  assert_weights(tdl_add_reshape(graph, w, TDL_SHAPE(8)), 0, "11223344");
  assert_weights(tdl_add_reshape(graph, turned, TDL_SHAPE(8)), 0, "12341234");
  assert_weights(tdl_add_slice(graph, w, 0, 1, 2), 0, "2233");
  assert_weights(tdl_add_expand(graph, w, TDL_SHAPE(1, 4, 2)), 1, "11223344");
  assert_weights(tdl_add_reshape(graph, w, TDL_SHAPE(2, 4)), -1, "11223344");
  g_assert_cmpuint(graph->n_nodes, ==, 0);

  TdlValue *real = tdl_add_dequantize(graph, w);
  g_assert_false(tdl_value_is_constant(real));
  assert_weights(tdl_fold_to_constant(graph, real), -1, "11223344");
  g_assert_null(tdl_fold_to_constant(graph, tdl_add_unary(graph, NEG, real)));
}

static void test_folding_is_bounded(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *one = tdl_add_scalar(graph, TDL_F32, 1);
  g_assert_false(tdl_value_is_constant(tdl_add_expand(graph, one, TDL_SHAPE(1 << 27))));
  TdlValue *square = tdl_add_expand(graph, one, TDL_SHAPE(1024, 1024));
  g_assert_true(tdl_value_is_constant(square));
  g_assert_false(tdl_value_is_constant(
      tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(square, square)})));
  for (int i = 0; i < 100; i++)
    square = tdl_add_unary(graph, NEG, square);
  g_assert_false(tdl_value_is_constant(square));

  g_assert_null(tdl_add_expand(graph, one, TDL_SHAPE(1 << 16, 1 << 16)));
  g_assert_error(graph->error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT);
}

static void test_unaligned_constant(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  static const gint32 words[] = {-1, -1};
  g_autoptr(GBytes) bytes = g_bytes_new_static((const char *)words + 1, 4);
  const TdlValue *value = tdl_graph_add_constant(graph, "c", &(TdlType){TDL_I32}, bytes);
  g_assert_cmpuint((guintptr)tdl_value_tensor(value).data % 4, ==, 0);
  g_assert_cmpfloat(tdl_value_real(value, 0), ==, -1);
  g_assert_null(tdl_graph_add_constant(graph, "short", &(TdlType){TDL_I64}, bytes));
}

/* Large enough that edits whose cost grew with the number of users would take minutes. */
static void test_edits(void) {
  enum { USERS = 100000 };
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *x = add_input(graph, TDL_SHAPE(1)), *y = NULL,
           *unused = tdl_add_scalar(graph, TDL_F32, 1);
  for (int i = 0; i < USERS; i++)
    y = tdl_add_binary(graph, TDL_BINARY_ADD, x, x);
  tdl_graph_add_output(graph, "y", y);
  tdl_graph_add_output(graph, "x", x);

  tdl_graph_insert_before(graph, graph->first);
  TdlValue *negated = tdl_add_unary(graph, NEG, x);
  tdl_graph_replace_uses(graph, x, negated);
  g_assert_true(tdl_value_only_user(x) == graph->first);
  g_assert_cmpuint(negated->users->len, ==, (guint64)2 * USERS);
  g_assert_true(g_array_index(graph->outputs, TdlOutput, 1).value == negated);
  assert_sound(graph);
  tdl_graph_prune(graph);
  g_assert_cmpuint(graph->n_nodes, ==, 2);
  g_assert_null(unused->bytes);
  assert_sound(graph);
}

static void assert_unsound(const TdlGraph *graph, const char *words) {
  g_autoptr(GError) error = NULL;
  g_assert_false(tdl_graph_verify(graph, &error));
  g_assert_nonnull(strstr(error->message, words));
}

static void test_verifier(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *x = add_input(graph, TDL_SHAPE(2));
  TdlValue *y = tdl_add_unary(graph, ABSOLUTE, tdl_add_unary(graph, NEG, x));
  tdl_graph_add_output(graph, "y", y);
  tdl_node_set_input(graph->first, 0, y);
  assert_unsound(graph, "before it is computed");
  tdl_node_set_input(graph->first, 0, x);
  assert_sound(graph);
  graph->last->inputs[0] = x;
  assert_unsound(graph, "not among its input's users");
  graph->last->inputs[0] = graph->first->outputs[0];
  y->type.shape.dims[0] = 3;
  assert_unsound(graph, "type");
}

static void assert_dump(const TdlGraph *graph, gboolean graphviz, const char *expected) {
  g_autofree char *text = tdl_graph_dump(graph, graphviz);
  g_assert_cmpstr(text, ==, expected);
}

static void test_extract_and_dump(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  tdl_graph_set_origin(graph, "a", 0);
  TdlValue *a = tdl_add_unary(graph, NEG, add_input(graph, TDL_SHAPE(2)));
  tdl_graph_set_origin(graph, "say \"b\"\n", 7);
  TdlValue *b = tdl_add_binary(graph, TDL_BINARY_MUL, a, tdl_add_scalar(graph, TDL_F32, 2));
  g_autoptr(GPtrArray) nodes = g_ptr_array_new(), inputs = g_ptr_array_new(),
                       outputs = g_ptr_array_new();
  g_ptr_array_add(nodes, b->producer);
  g_ptr_array_add(inputs, a);
  g_ptr_array_add(outputs, b);
  g_autoptr(TdlGraph) part = tdl_graph_extract(graph, nodes, inputs, outputs);
  assert_sound(part);
  g_assert_cmpint(part->first->source_layer, ==, 7);
  g_assert_true(part->first->inputs[1]->bytes == b->producer->inputs[1]->bytes);
  assert_dump(part, FALSE,
              "%0 = input : float32 2 \"a\"\n"
              "%2 = binary(%0, constant float32 scalar) mul layer=7 : float32 2 "
              "\"say \\\"b\\\" \"\n"
              "output %2 : float32 2 \"say \\\"b\\\" \"\n");
  assert_dump(
      part, TRUE,
      "digraph model {\n  node [shape=box];\n  v0 [shape=ellipse, label=\"a\"];\n"
      "  v2 [label=\"binary mul\\nsay \\\"b\\\" \"];\n  v0 -> v2 [label=\"float32 2\"];\n"
      "  o0 [shape=ellipse, label=\"say \\\"b\\\" \"];\n  v2 -> o0 [label=\"float32 2\"];\n}\n");
}

static void test_lowering(void) {
  g_autoptr(TdlGraph) graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlTensor x = {{TDL_F32, TDL_SHAPE(3, 1, 2)}, (float[]){1, 2, 3, 4, 5, 6}};
  TdlValue *input = add_input(graph, x.type.shape);
  TdlValue *w = tdl_add_dequantize(graph, add_weights(graph, TDL_SHAPE(2, 2), 1));
  tdl_graph_add_output(
      graph, "y", tdl_graph_add_node(graph, &(TdlNodeSpec){TDL_OP_MATMUL, TDL_INPUTS(input, w)}));
  g_assert_true(tdl_graph_lower_node(graph, graph->last));
  g_assert_cmpint(graph->last->op, ==, TDL_OP_DENSE);
  g_assert_true(tdl_graph_lower_node(graph, graph->last));
  tdl_graph_prune(graph);
  TdlNode *conv = graph->last->previous->previous;
  g_assert_cmpint(conv->op, ==, TDL_OP_CONV);
  g_assert_cmpuint(tdl_node_macs(conv), ==, 12);
  assert_weights(conv->inputs[1]->producer->inputs[0], 0, "1122");
  g_assert_false(tdl_graph_lower_node(graph, conv));

  g_autoptr(GPtrArray) y = test_run_graph(&tdl_ref_backend, graph, (TdlTensor *[]){&x}, 1, NULL);
  const TdlTensor expected = {x.type, (float[]){3, 6, 7, 14, 11, 22}};
  g_assert_cmpfloat(test_tensor_max_difference(y->pdata[0], &expected), ==, 0);
}

typedef struct {
  int events, cancel_after, finished;
  gint cancelled;
} Watch;

static void count_event(TdlJob *job, const TdlTraceEvent *event) {
  Watch *watch = job->user_data;
  g_assert_cmpstr(event->kernel, ==, "unary");
  g_assert_cmpint(event->end_ns, >=, event->start_ns);
  watch->cancelled = ++watch->events == watch->cancel_after;
}

static void count_finish(TdlJob *job, GError *error) {
  g_assert_no_error(error);
  ((Watch *)job->user_data)->finished++;
}

static void test_ref_batches_and_cancels(void) {
  TdlGraph *graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  TdlValue *value = add_input(graph, TDL_SHAPE(1));
  for (int i = 0; i < 5; i++)
    value = tdl_add_unary(graph, NEG, value);
  tdl_graph_add_output(graph, "y", value);
  TdlProgram *program = tdl_ref_backend.compile(graph, &(TdlCompileOptions){.gang = 1}, NULL);
  g_assert_cmpuint(program->working_bytes, ==, 2 * sizeof(float));
  TdlExecutable *executable = tdl_ref_backend.load(program, NULL, NULL);

  float x[] = {1, 2}, y[] = {0, 0};
  Watch watch = {0};
  TdlJob job = {2,
                (TdlBinding[]){{&x[0]}, {&x[1]}},
                (TdlBinding[]){{&y[0]}, {&y[1]}},
                .cancelled = &watch.cancelled,
                count_event,
                count_finish,
                &watch};
  tdl_ref_backend.run(executable, &job);
  g_assert_true(y[0] == -1 && y[1] == -2 && watch.events == 10 && watch.finished == 1);
  watch = (Watch){.cancel_after = 3};
  tdl_ref_backend.run(executable, &job);
  g_assert_true(watch.events == 3 && watch.finished == 1);
  tdl_ref_backend.unload(executable);
  tdl_ref_backend.free_program(program);
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/graph/errors-are-sticky", test_errors_are_sticky);
  g_test_add_func("/graph/idle-nodes-are-not-added", test_idle_nodes_are_not_added);
  g_test_add_func("/graph/moves-keep-channels", test_moves_keep_channels);
  g_test_add_func("/graph/folding-is-bounded", test_folding_is_bounded);
  g_test_add_func("/graph/unaligned-constant", test_unaligned_constant);
  g_test_add_func("/graph/edits", test_edits);
  g_test_add_func("/graph/verifier", test_verifier);
  g_test_add_func("/graph/extract-and-dump", test_extract_and_dump);
  g_test_add_func("/graph/lowering", test_lowering);
  g_test_add_func("/graph/ref-batches-and-cancels", test_ref_batches_and_cancels);
  return g_test_run();
}
