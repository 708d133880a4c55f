/* The ONNX importer: a model's inputs and outputs, around the conversion of its nodes. */
#include <string.h>

#include "import/import.h"
#include "import/onnx/scope.h"
#include "import/state.h"

enum { VALUE_TYPE = 2, TYPE_TENSOR = 1, TENSOR_ELEMENT = 1, TENSOR_SHAPE = 2, DIM_VALUE = 1 };

/* ONNX has no signature, but files start with the IR version and then another field of a model. */
static gboolean recognises(GBytes *bytes) {
  static const guint8 tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72};
  gsize size;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  return size > 2 && data[0] == 0x08 && data[1] >= 2 && data[1] < 0x80 &&
         memchr(tags, data[2], sizeof tags) != NULL;
}

static TdlSpan tensor_type_of(const TdlOnnxNamed *named) {
  return tdl_proto_find(tdl_proto_find(named->message, VALUE_TYPE).bytes, TYPE_TENSOR).bytes;
}

static TdlDType declared_dtype(TdlGraph *graph, const char *kind, const TdlOnnxNamed *named) {
  g_autofree char *what = g_strdup_printf("%s '%s'", kind, named->name);
  const TdlSpan type = tensor_type_of(named);
  TdlDType dtype = TDL_F32;
  if (type.data == NULL)
    tdl_graph_fail(graph, TIDLINFER_ERROR_UNSUPPORTED,
                   "%s is not a tensor, and only tensors are supported", what);
  else
    tdl_onnx_dtype(graph, (gint64)tdl_proto_find(type, TENSOR_ELEMENT).value, what, &dtype);
  return dtype;
}

/* A dynamic dimension is negative. */
static TdlShape declared_shape(TdlGraph *graph, const TdlOnnxNamed *input, int unknown_rank) {
  const TdlSpan message = tdl_proto_find(tensor_type_of(input), TENSOR_SHAPE).bytes;
  gint64 dims[TDL_MAX_RANK];
  gsize rank = 0;
  for (TdlProto dim = {message}; tdl_proto_next(&dim); rank++) {
    /* Old exporters write 0 for a size that they do not know. */
    const gint64 size = (gint64)tdl_proto_find(dim.bytes, DIM_VALUE).value;
    dims[MIN(rank, TDL_MAX_RANK - 1)] = size > 0 ? size : -1;
  }
  while (message.data == NULL && (int)rank < unknown_rank)
    dims[rank++] = -1;
  TdlShape shape;
  tdl_onnx_make_shape(graph, dims, rank, &shape);
  return shape;
}

/* The index of the output that has the name of this input's next state, or -1. */
static int find_next_state(const TdlOnnxReader *reader, const char *input) {
  const GArray *outputs = reader->model->graph->outputs;
  for (guint i = 0; outputs->len <= TDL_MAX_STATE_NAMES && i < outputs->len; i++)
    if (tdl_state_names_match(input, g_array_index(outputs, TdlOnnxNamed, i).name))
      return (int)i;
  return -1;
}

/* A model with an open state broadcasts a single zero for the first frame, and its output then
 * shows the real shape. Returns whether any size was open. */
static gboolean settle_state(TdlShape *shape, const TdlGraph *trial, guint output) {
  const TdlShape *given = trial != NULL && output < trial->outputs->len
                              ? &g_array_index(trial->outputs, TdlOutput, output).value->type.shape
                              : NULL;
  gboolean was_open = FALSE;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] >= 0)
      continue;
    shape->dims[axis] = given != NULL && given->rank == shape->rank ? given->dims[axis] : 1;
    was_open = TRUE;
  }
  return was_open;
}

/* The ratio decides shapes, so the graph gets it as a constant. The input stays, for back ends that
 * run the file itself. */
static TdlValue *fix_downsample_ratio(TdlGraph *graph, TdlValue *input) {
  const TdlShape *picture = &((const TdlValue *)graph->inputs->pdata[0])->type.shape;
  TdlImageAxes axes;
  if (input->type.dtype != TDL_F32 || tdl_shape_count(&input->type.shape) != 1 ||
      !tdl_shape_image_axes(picture, &axes))
    return input;
  const float ratio = tdl_downsample_ratio(picture->dims[axes.x], picture->dims[axes.y]);
  return tdl_add_array(graph, TDL_F32, input->type.shape, &ratio);
}

static TdlValue *read_input(const TdlOnnxReader *reader, const TdlOnnxNamed *input, guint index,
                            const TdlImportOptions *options, gboolean *has_open_state) {
  TdlGraph *graph = reader->store.graph;
  TdlType type = {declared_dtype(graph, "input", input)};
  if (index < options->n_constants && options->constants[index].data != NULL) {
    const TdlTensor *given = &options->constants[index];
    return tdl_add_array(graph, given->type.dtype, given->type.shape, given->data);
  }
  type.shape =
      declared_shape(graph, input, index < options->n_shapes ? options->shapes[index].rank : 4);
  const gboolean is_extra = index > 0 && index >= options->n_shapes && index < TDL_MAX_STATE_NAMES;
  const int next_state = is_extra ? find_next_state(reader, input->name) : -1;
  if (next_state >= 0)
    *has_open_state |= settle_state(&type.shape, options->trial, next_state);
  g_autoptr(GError) error = NULL;
  if (!tdl_import_fix_shape(options, index, input->name, &type.shape, &error))
    return tdl_graph_fail(graph, error->code, "%s", error->message);
  TdlValue *value = tdl_graph_add_input(graph, input->name, &type);
  return value != NULL && is_extra && g_str_equal(input->name, TDL_DOWNSAMPLE_RATIO)
             ? fix_downsample_ratio(graph, value)
             : value;
}

static void read_inputs(TdlOnnxReader *reader, TdlOnnxScope *scope, const TdlImportOptions *options,
                        gboolean *has_open_state) {
  const GArray *inputs = reader->model->graph->inputs;
  for (guint i = 0, index = 0; i < inputs->len && reader->store.graph->error == NULL; i++) {
    const TdlOnnxNamed *input = &g_array_index(inputs, TdlOnnxNamed, i);
    /* Old files list their initializers as inputs too. */
    if (!tdl_onnx_scope_has(scope, input->name))
      tdl_onnx_scope_define(
          scope, input->name,
          (TdlOnnxValue){read_input(reader, input, index++, options, has_open_state)});
  }
}

static void read_outputs(TdlOnnxReader *reader, TdlOnnxScope *scope) {
  TdlGraph *graph = reader->store.graph;
  const GArray *outputs = reader->model->graph->outputs;
  if (outputs->len == 0)
    tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, "the graph has no outputs");
  for (guint i = 0; i < outputs->len && graph->error == NULL; i++) {
    const TdlOnnxNamed *output = &g_array_index(outputs, TdlOnnxNamed, i);
    tdl_graph_set_origin(graph, output->name, -1);
    const TdlOnnxValue found = tdl_onnx_scope_find(scope, output->name);
    TdlValue *value = tdl_onnx_settle(graph, &found);
    if (value == NULL) {
      tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, "an output has no name");
      return;
    }
    if (tdl_proto_find(tensor_type_of(output), TENSOR_ELEMENT).value != 0) {
      const TdlDType dtype = declared_dtype(graph, "output", output);
      if (tdl_dtype_is_float(dtype) && tdl_dtype_is_float(value->type.dtype))
        value = tdl_add_cast(graph, value, dtype);
    }
    tdl_graph_add_output(graph, output->name, value);
  }
}

/* An integer input that is only ever read under one quantisation has that quantisation. */
static void adopt_quantization(TdlGraph *graph, TdlValue *input) {
  TdlQuant quant = {0};
  for (guint i = 0; i < input->users->len; i++) {
    const TdlNode *user = input->users->pdata[i];
    if (user->op != TDL_OP_REINTERPRET ||
        (i > 0 && !tdl_quant_equal(quant, user->outputs[0]->type.quant)))
      return;
    quant = user->outputs[0]->type.quant;
  }
  if (input->output_uses > 0)
    return;
  input->type.quant = quant;
  g_autoptr(GPtrArray) users = g_ptr_array_new();
  for (guint i = 0; i < input->users->len; i++)
    g_ptr_array_add(users, input->users->pdata[i]);
  for (guint i = 0; i < users->len; i++) {
    TdlNode *user = users->pdata[i];
    tdl_graph_replace_uses(graph, user->outputs[0], input);
    tdl_graph_remove_node(graph, user);
  }
}

static GStrv name_outputs(TdlGraph *graph, const GArray *outputs) {
  GStrv names = g_new0(char *, outputs->len + 1);
  for (guint i = 0; i < outputs->len; i++)
    names[i] = g_strdup(g_array_index(outputs, TdlOnnxNamed, i).name);
  if (outputs->len == 0)
    tdl_graph_fail(graph, TIDLINFER_ERROR_INVALID_MODEL, "the graph has no outputs");
  return names;
}

/* "folder" (ay) is where the external data is, and "link" (ay) is the model's path if that is a
 * symbolic link. */
static GVariant *describe_source(const TdlImportOptions *options) {
  g_auto(GVariantDict) details = G_VARIANT_DICT_INIT(NULL);
  g_variant_dict_insert(&details, "folder", "^ay", options->folder);
  if (options->path != NULL && g_file_test(options->path, G_FILE_TEST_IS_SYMLINK))
    g_variant_dict_insert(&details, "link", "^ay", options->path);
  return g_variant_ref_sink(g_variant_dict_end(&details));
}

static gboolean read_model(GBytes *bytes, const TdlImportOptions *options, TdlImported *imported,
                           GError **error) {
  g_autoptr(TdlOnnxModel) model = tdl_onnx_parse(bytes, imported->metadata, error);
  if (model == NULL)
    return FALSE;
  TdlGraph *graph = imported->graph = tdl_graph_new(TDL_ARITHMETIC_ONNX);
  graph->source = g_bytes_ref(bytes);
  if (options->folder != NULL)
    graph->source_details = describe_source(options);

  g_autoptr(GHashTable) nibbles = g_hash_table_new(NULL, NULL);
  g_autoptr(GHashTable) searches = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  TdlOnnxReader reader = {
      model,
      {graph, bytes, options->folder, nibbles, imported->external_paths, options->path},
      searches,
      seen};
  g_autoptr(TdlOnnxScope) scope = tdl_onnx_scope_new(&reader);
  read_inputs(&reader, scope, options, &imported->has_open_state);
  if (options->boundary_only) {
    imported->output_names = name_outputs(graph, model->graph->outputs);
    return tdl_graph_check(graph, error);
  }
  tdl_onnx_scope_convert(scope);
  read_outputs(&reader, scope);
  tdl_graph_set_origin(graph, "", -1);
  if (!tdl_graph_check(graph, error))
    return FALSE;
  tdl_graph_prune(graph);
  for (guint i = 0; i < graph->inputs->len; i++)
    adopt_quantization(graph, graph->inputs->pdata[i]);
  return TRUE;
}

const TdlImporter tdl_onnx_importer = {"onnx", recognises, read_model};
