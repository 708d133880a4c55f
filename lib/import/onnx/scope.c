#include "import/onnx/scope.h"

#include <string.h>

#include "import/onnx/order.h"

/* With neither a value nor an initializer, it is an input that a function's caller left out. */
typedef struct {
  TdlOnnxValue value;
  const TdlOnnxNamed *initializer; /* Read when it is first used. */
  const TdlOnnxCall *withheld_by;  /* The node that cannot give this output. */
  guint uses;
} Entry;

struct _TdlOnnxScope {
  TdlOnnxReader *reader;
  TdlGraph *graph;
  const TdlOnnxBody *body;
  TdlOnnxScope *outer; /* Of a branch. A function sees no names but its own. */
  GHashTable *entries;
  GArray *arguments; /* TdlOnnxArgument: those of the function that this is in, or NULL. */
  int opset, depth;
};

static void add_entry(TdlOnnxScope *scope, const char *name, Entry entry) {
  if (*name == '\0')
    return;
  Entry *kept = g_new(Entry, 1);
  *kept = entry;
  if (!g_hash_table_insert(scope->entries, (gpointer)name, kept))
    tdl_graph_fail(scope->graph, TIDLINFER_ERROR_INVALID_MODEL, "'%s' is defined twice", name);
}

static void check_limit(const TdlOnnxScope *scope, guint64 count, guint64 limit, const char *what) {
  if (count > limit)
    tdl_graph_fail(
        scope->graph, TIDLINFER_ERROR_LIMIT,
        "with its functions written out, the model is past the limit of %" G_GUINT64_FORMAT " %s",
        limit, what);
}

/* Calls can have one part of a small file read any number of times. */
static void count_reading(const TdlOnnxScope *scope, gconstpointer part, gsize bytes) {
  TdlOnnxReader *reader = scope->reader;
  if (!g_hash_table_add(reader->seen, (gpointer)part))
    check_limit(scope, (reader->repeated_bytes += bytes) >> 20, TDL_MAX_ONNX_REPEATED_BYTES >> 20,
                "MiB that are repeated");
}

static TdlOnnxScope *open_scope(TdlOnnxScope settings) {
  TdlOnnxScope *scope = g_new(TdlOnnxScope, 1);
  *scope = settings;
  scope->graph = scope->reader->store.graph;
  scope->entries = g_hash_table_new_full(tdl_onnx_name_hash, g_str_equal, NULL, g_free);
  if (scope->body->opset != 0)
    scope->opset = scope->body->opset;
  check_limit(scope, scope->reader->nodes += scope->body->nodes->len, TDL_MAX_NODES, "nodes");
  check_limit(scope, scope->reader->parts += scope->body->parts + 1, TDL_MAX_ONNX_PARTS,
              "nodes, attributes and names");
  count_reading(scope, scope->body, scope->body->bytes);
  if (scope->depth > TDL_MAX_NESTING)
    tdl_graph_fail(scope->graph, TIDLINFER_ERROR_LIMIT,
                   "the model is past the limit of %d nested graphs and calls", TDL_MAX_NESTING);
  for (guint i = 0; i < scope->body->initializers->len; i++) {
    const TdlOnnxNamed *named = &g_array_index(scope->body->initializers, TdlOnnxNamed, i);
    /* Some exporters repeat an initializer, and runtimes take the last. */
    g_hash_table_remove(scope->entries, named->name);
    add_entry(scope, named->name, (Entry){.initializer = named});
  }
  return scope;
}

TdlOnnxScope *tdl_onnx_scope_new(TdlOnnxReader *reader) {
  return open_scope((TdlOnnxScope){reader, .body = reader->model->graph});
}

void tdl_onnx_scope_free(TdlOnnxScope *scope) {
  g_hash_table_unref(scope->entries);
  g_free(scope);
}

gboolean tdl_onnx_scope_has(const TdlOnnxScope *scope, const char *name) {
  return g_hash_table_contains(scope->entries, name);
}

void tdl_onnx_scope_define(TdlOnnxScope *scope, const char *name, TdlOnnxValue value) {
  add_entry(scope, name, (Entry){value});
}

TdlOnnxValue tdl_onnx_scope_find(TdlOnnxScope *scope, const char *name) {
  if (*name == '\0' || scope->graph->error != NULL)
    return (TdlOnnxValue){0};
  Entry *entry = g_hash_table_lookup(scope->entries, name);
  if (entry == NULL && scope->outer != NULL)
    return tdl_onnx_scope_find(scope->outer, name);
  if (entry == NULL)
    return (TdlOnnxValue){
        tdl_graph_fail(scope->graph, TIDLINFER_ERROR_INVALID_MODEL, "nothing defines '%s'", name)};
  if (entry->withheld_by != NULL)
    tdl_graph_fail(scope->graph, TIDLINFER_ERROR_UNSUPPORTED,
                   "%s: its optional output '%s' is not supported", entry->withheld_by->type, name);
  if (entry->initializer != NULL && entry->value.value == NULL)
    entry->value.value = (entry->initializer->sparse ? tdl_onnx_sparse_tensor : tdl_onnx_tensor)(
        &scope->reader->store, name, entry->initializer->message);
  entry->uses++;
  return entry->value;
}

static const TdlOnnxAttribute *find_argument(const GArray *arguments, const char *name) {
  for (guint i = 0; arguments != NULL && i < arguments->len; i++)
    if (g_str_equal(g_array_index(arguments, TdlOnnxArgument, i).name, name))
      return g_array_index(arguments, TdlOnnxArgument, i).attribute;
  return NULL;
}

/* Appends attributes, replacing those that refer to the function's by what it was given. */
static void add_arguments(const TdlOnnxScope *scope, const GArray *attributes, GArray *arguments) {
  for (guint i = 0; i < attributes->len; i++) {
    const TdlOnnxAttribute *given = &g_array_index(attributes, TdlOnnxAttribute, i);
    const TdlOnnxArgument argument = {
        given->reference != NULL ? find_argument(scope->arguments, given->reference) : given,
        given->name};
    if (argument.attribute == NULL)
      continue;
    if (given->reference != NULL)
      count_reading(scope, argument.attribute, argument.attribute->message.size);
    g_array_append_val(arguments, argument);
  }
}

/* Converts a branch or a function, and frees its scope. */
static void convert_inner(TdlOnnxScope *inner, guint n_outputs, TdlOnnxValue *outputs) {
  tdl_onnx_scope_convert(inner);
  const GArray *results = inner->body->outputs;
  for (guint i = 0; i < MIN(n_outputs, results->len); i++)
    outputs[i] = tdl_onnx_scope_find(inner, g_array_index(results, TdlOnnxNamed, i).name);
  tdl_onnx_scope_free(inner);
}

static void convert_branch(TdlOnnxScope *scope, TdlOnnxNode *node, gboolean holds,
                           TdlOnnxValue *outputs) {
  const TdlOnnxAttribute *branch = tdl_onnx_attribute(node, holds ? "then_branch" : "else_branch");
  if (branch == NULL || branch->graph == NULL)
    tdl_onnx_invalid(node, "a branch is missing");
  else
    convert_inner(open_scope((TdlOnnxScope){scope->reader, .body = branch->graph, .outer = scope,
                                            .arguments = scope->arguments, .opset = scope->opset,
                                            .depth = scope->depth + 1}),
                  node->n_outputs, outputs);
}

static void convert_if(TdlOnnxScope *scope, TdlOnnxNode *node, const TdlOnnxValue *inputs,
                       TdlOnnxValue *outputs) {
  if (node->n_inputs > 0)
    node->inputs[0] = tdl_onnx_settle(scope->graph, &inputs[0]);
  TdlValue *condition = tdl_onnx_input(node, 0);
  if (condition == NULL || tdl_fold_to_constant(scope->graph, condition) != NULL) {
    convert_branch(scope, node, tdl_onnx_number(node, "cond", 0, 0) != 0, outputs);
    return;
  }
  g_autofree TdlOnnxValue *others = g_new0(TdlOnnxValue, node->n_outputs);
  convert_branch(scope, node, TRUE, outputs);
  convert_branch(scope, node, FALSE, others);
  for (guint i = 0; i < node->n_outputs; i++) {
    outputs[i] = tdl_onnx_rows_or_none(scope->graph, condition, &outputs[i], &others[i]);
    if (outputs[i].value == NULL)
      tdl_onnx_refuse(node, "'cond' that is computed from the input");
  }
}

static void convert_function(TdlOnnxScope *scope, TdlOnnxNode *node, const TdlOnnxValue *inputs,
                             TdlOnnxValue *outputs) {
  const TdlOnnxBody *body = g_hash_table_lookup(scope->reader->model->functions, node->type);
  add_arguments(scope, body->defaults, node->arguments);
  TdlOnnxScope *inner =
      open_scope((TdlOnnxScope){scope->reader, .body = body, .arguments = node->arguments,
                                .opset = scope->opset, .depth = scope->depth + 1});
  for (guint i = 0; i < body->inputs->len; i++)
    tdl_onnx_scope_define(inner, g_array_index(body->inputs, TdlOnnxNamed, i).name,
                          i < node->n_inputs ? inputs[i] : (TdlOnnxValue){0});
  convert_inner(inner, node->n_outputs, outputs);
}

/* Exports search one mask again for each tensor that it filters. The rows that those searches give
 * can only be combined if they are known to share a count. */
static void convert_non_zero(TdlOnnxScope *scope, const TdlOnnxOperator *op, TdlOnnxNode *node,
                             TdlOnnxValue *mask, TdlOnnxValue *output) {
  TdlOnnxValue *found = g_hash_table_lookup(scope->reader->searches, mask->value);
  if (found == NULL) {
    found = g_new0(TdlOnnxValue, 1);
    g_hash_table_insert(scope->reader->searches, mask->value, found);
    tdl_onnx_apply_to_rows(op, node, mask, found);
  }
  *output = *found;
}

/* A matrix product keeps its weights transposed. If the file names them once more they are read
 * again, and then stay. */
static void drop_untransposed(TdlOnnxScope *scope, const TdlOnnxCall *call) {
  if (strstr(call->type, "MatMul") == NULL && !g_str_equal(call->type, "Gemm"))
    return;
  for (guint i = 0; i < call->inputs->len; i++) {
    Entry *entry = g_hash_table_lookup(scope->entries, call->inputs->pdata[i]);
    TdlValue *value = entry != NULL && entry->initializer != NULL ? entry->value.value : NULL;
    if (value != NULL && entry->uses == 1 && value->users->len == 0) {
      tdl_value_drop_data(value);
      entry->value.value = NULL;
    }
  }
}

static void convert_node(TdlOnnxScope *scope, const TdlOnnxCall *call) {
  const guint n_inputs = call->inputs->len, n_outputs = call->outputs->len;
  g_autofree TdlOnnxValue *inputs = g_new0(TdlOnnxValue, n_inputs + n_outputs);
  g_autofree TdlValue **values = g_new0(TdlValue *, n_inputs + n_outputs);
  g_autoptr(GArray) arguments = g_array_new(FALSE, FALSE, sizeof(TdlOnnxArgument));
  g_autoptr(GPtrArray) scratch = g_ptr_array_new_with_free_func(g_free);
  TdlOnnxValue *outputs = inputs + n_inputs;
  TdlOnnxNode node = {.graph = scope->graph,
                      .store = &scope->reader->store,
                      .type = call->type,
                      .opset = scope->opset,
                      .arguments = arguments,
                      .n_inputs = n_inputs,
                      .n_outputs = n_outputs,
                      .inputs = values,
                      .outputs = values + n_inputs,
                      .scratch = scratch};
  tdl_graph_set_origin(scope->graph, call->name, scope->reader->layer);
  add_arguments(scope, call->attributes, arguments);
  for (guint i = 0; i < n_inputs; i++)
    inputs[i] = tdl_onnx_scope_find(scope, call->inputs->pdata[i]);
  if (tdl_onnx_failed(&node))
    return;

  const TdlOnnxOperator *op = tdl_onnx_find_operator(call->type);
  if (g_str_equal(call->type, "NonZero") && n_inputs == 1 && n_outputs == 1 && !inputs->count)
    convert_non_zero(scope, op, &node, inputs, outputs);
  else if (op != NULL)
    tdl_onnx_apply_to_rows(op, &node, inputs, outputs);
  else if (g_str_equal(call->type, "If"))
    convert_if(scope, &node, inputs, outputs);
  else
    convert_function(scope, &node, inputs, outputs);
  for (guint i = 0; i < n_outputs; i++)
    add_entry(scope, call->outputs->pdata[i],
              (Entry){outputs[i], .withheld_by = outputs[i].value == NULL ? call : NULL});
  if (op != NULL)
    drop_untransposed(scope, call);
}

static void check_operators(TdlOnnxScope *scope, const GArray *order) {
  const TdlOnnxModel *model = scope->reader->model;
  for (guint i = 0; i < order->len; i++) {
    const guint index = g_array_index(order, guint, i);
    if (!tdl_onnx_is_known(model, g_array_index(scope->body->nodes, TdlOnnxCall, index).type)) {
      g_autofree char *text = tdl_onnx_describe_missing(model);
      tdl_graph_set_origin(scope->graph, "", -1);
      tdl_graph_fail(scope->graph, TIDLINFER_ERROR_UNSUPPORTED, "%s", text);
      return;
    }
  }
}

void tdl_onnx_scope_convert(TdlOnnxScope *scope) {
  g_autoptr(GArray) order = tdl_onnx_running_order(scope->body);
  if (order == NULL) {
    tdl_graph_fail(scope->graph, TIDLINFER_ERROR_INVALID_MODEL, "the graph has a cycle");
    return;
  }
  check_operators(scope, order);
  for (guint i = 0; i < order->len && scope->graph->error == NULL; i++) {
    const guint index = g_array_index(order, guint, i);
    if (scope->depth == 0)
      scope->reader->layer = (int)index;
    convert_node(scope, &g_array_index(scope->body->nodes, TdlOnnxCall, index));
  }
}
