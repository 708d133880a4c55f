#include "import/onnx/schema.h"

#include <string.h>

/* The field numbers of onnx.proto. */
enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14, MODEL_FUNCTION = 25 };
enum { PAIR_KEY = 1, PAIR_VALUE = 2 };
enum {
  GRAPH_NODE = 1,
  GRAPH_INITIALIZER = 5,
  GRAPH_INPUT = 11,
  GRAPH_OUTPUT = 12,
  GRAPH_SPARSE = 15
};
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_TYPE, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_REFERENCE = 21 };
enum {
  FUNCTION_NAME = 1,
  FUNCTION_INPUT = 4,
  FUNCTION_OUTPUT = 5,
  FUNCTION_NODE = 7,
  FUNCTION_OPSET = 9,
  FUNCTION_DOMAIN = 10,
  FUNCTION_DEFAULT = 11,
  FUNCTION_OVERLOAD = 13,
};
enum { NODE_OVERLOAD = 8, VALUE_NAME = 1, TENSOR_NAME = 8, SPARSE_VALUES = 1 };

#define MAX_METADATA_KEYS 4096

typedef struct {
  TdlOnnxModel *model;
  guint depth, parts, nodes;
  GError *error;
} Parser;

static TdlOnnxBody *parse_graph(Parser *parser, TdlSpan message);

char *tdl_span_to_string(TdlSpan span) {
  return span.size == 0 ? g_strdup("") : g_utf8_make_valid((const char *)span.data, span.size);
}

guint tdl_onnx_name_hash(gconstpointer name) {
  /* FNV-1a, from a start that changes with every process as addresses do. */
  guint64 hash = (guintptr)&parse_graph;
  for (const guint8 *at = name; *at != '\0'; at++)
    hash = (hash ^ *at) * 0x100000001b3;
  return (guint)(hash ^ hash >> 32);
}

static gboolean next(Parser *parser, TdlProto *field) {
  if (parser->error != NULL)
    return FALSE;
  if (tdl_proto_next(field))
    return TRUE;
  if (field->broken)
    g_set_error(&parser->error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                "the ONNX file is truncated or damaged");
  return FALSE;
}

static void check_limit(Parser *parser, guint count, guint limit, const char *what) {
  if (count > limit && parser->error == NULL)
    g_set_error(&parser->error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                "the model is past the limit of %u %s", limit, what);
}

/* Every part has a string, so this is where they are counted. */
static char *keep_string(Parser *parser, TdlSpan span) {
  check_limit(parser, ++parser->parts, TDL_MAX_ONNX_PARTS, "nodes, attributes and names");
  g_autofree char *text = tdl_span_to_string(span);
  return g_string_chunk_insert(parser->model->strings, text);
}

static gboolean is_default_domain(TdlSpan domain) {
  return domain.size == 0 || (domain.size == 7 && memcmp(domain.data, "ai.onnx", 7) == 0);
}

static char *keep_type(Parser *parser, TdlSpan domain, TdlSpan name, TdlSpan overload) {
  g_autoptr(GString) type = g_string_new(NULL);
  if (!is_default_domain(domain))
    g_string_append_c(g_string_append_len(type, (const char *)domain.data, domain.size), '.');
  if (name.size > 0)
    g_string_append_len(type, (const char *)name.data, name.size);
  if (overload.size > 0)
    g_string_append_len(g_string_append_c(type, ':'), (const char *)overload.data, overload.size);
  return keep_string(parser, (TdlSpan){(const guint8 *)type->str, type->len});
}

static void parse_opset(TdlSpan message, int *opset) {
  if (is_default_domain(tdl_proto_find(message, PAIR_KEY).bytes))
    *opset = (int)MIN(tdl_proto_find(message, PAIR_VALUE).value, G_MAXINT);
}

static void parse_attribute(Parser *parser, TdlSpan message, GArray *attributes) {
  TdlOnnxAttribute attribute = {.message = message};
  TdlSpan name = {0};
  for (TdlProto field = {message}; next(parser, &field);) {
    if (field.number == ATTRIBUTE_NAME)
      name = field.bytes;
    else if (field.number == ATTRIBUTE_REFERENCE && field.bytes.size > 0)
      attribute.reference = keep_string(parser, field.bytes);
    else if (field.number == ATTRIBUTE_GRAPH)
      attribute.graph = parse_graph(parser, field.bytes);
  }
  attribute.name = keep_string(parser, name);
  g_array_append_val(attributes, attribute);
  check_limit(parser, attributes->len, TDL_MAX_ONNX_ATTRIBUTES, "attributes for a node");
}

static void parse_node(Parser *parser, TdlSpan message, GArray *nodes) {
  TdlOnnxCall node = {.inputs = g_ptr_array_new(),
                      .outputs = g_ptr_array_new(),
                      .attributes = g_array_new(FALSE, FALSE, sizeof(TdlOnnxAttribute))};
  check_limit(parser, ++parser->nodes, TDL_MAX_NODES, "nodes");
  TdlSpan texts[NODE_OVERLOAD + 1] = {0};
  for (TdlProto field = {message}; next(parser, &field);) {
    if (field.number == NODE_INPUT || field.number == NODE_OUTPUT)
      g_ptr_array_add(field.number == NODE_INPUT ? node.inputs : node.outputs,
                      keep_string(parser, field.bytes));
    else if (field.number == NODE_ATTRIBUTE)
      parse_attribute(parser, field.bytes, node.attributes);
    else if (field.number < G_N_ELEMENTS(texts))
      texts[field.number] = field.bytes;
  }
  node.type = keep_type(parser, texts[NODE_DOMAIN], texts[NODE_TYPE], texts[NODE_OVERLOAD]);
  node.name = texts[NODE_NAME].size == 0 && node.outputs->len > 0
                  ? node.outputs->pdata[0]
                  : keep_string(parser, texts[NODE_NAME]);
  g_array_append_val(nodes, node);
}

static void clear_node(gpointer data) {
  TdlOnnxCall *node = data;
  g_ptr_array_unref(node->inputs);
  g_ptr_array_unref(node->outputs);
  g_array_unref(node->attributes);
}

static TdlOnnxBody *add_body(Parser *parser, TdlSpan message) {
  check_limit(parser, parser->model->bodies->len, TDL_MAX_ONNX_PARTS / 20, "graphs");
  TdlOnnxBody *body = g_new(TdlOnnxBody, 1);
  *body = (TdlOnnxBody){.nodes = g_array_new(FALSE, FALSE, sizeof(TdlOnnxCall)),
                        .inputs = g_array_new(FALSE, FALSE, sizeof(TdlOnnxNamed)),
                        .outputs = g_array_new(FALSE, FALSE, sizeof(TdlOnnxNamed)),
                        .initializers = g_array_new(FALSE, FALSE, sizeof(TdlOnnxNamed)),
                        .defaults = g_array_new(FALSE, FALSE, sizeof(TdlOnnxAttribute)),
                        .bytes = message.size};
  g_array_set_clear_func(body->nodes, clear_node);
  g_ptr_array_add(parser->model->bodies, body);
  return body;
}

static void free_body(gpointer data) {
  TdlOnnxBody *body = data;
  g_array_unref(body->nodes);
  g_array_unref(body->inputs);
  g_array_unref(body->outputs);
  g_array_unref(body->initializers);
  g_array_unref(body->defaults);
  g_free(body);
}

static void add_named(Parser *parser, GArray *list, TdlSpan name, TdlSpan message,
                      gboolean sparse) {
  const TdlOnnxNamed named = {keep_string(parser, name), message, sparse};
  g_array_append_val(list, named);
}

static TdlOnnxBody *parse_graph(Parser *parser, TdlSpan message) {
  TdlOnnxBody *body = add_body(parser, message);
  const guint parts_before = parser->parts;
  check_limit(parser, ++parser->depth, TDL_MAX_NESTING, "nested graphs");
  for (TdlProto field = {message}; next(parser, &field);) {
    if (field.number == GRAPH_NODE) {
      parse_node(parser, field.bytes, body->nodes);
    } else if (field.number == GRAPH_INPUT || field.number == GRAPH_OUTPUT) {
      add_named(parser, field.number == GRAPH_INPUT ? body->inputs : body->outputs,
                tdl_proto_find(field.bytes, VALUE_NAME).bytes, field.bytes, FALSE);
      check_limit(parser, body->outputs->len, TDL_MAX_INPUTS_OR_OUTPUTS, "inputs or outputs");
    } else if (field.number == GRAPH_INITIALIZER || field.number == GRAPH_SPARSE) {
      const gboolean sparse = field.number == GRAPH_SPARSE;
      const TdlSpan tensor =
          sparse ? tdl_proto_find(field.bytes, SPARSE_VALUES).bytes : field.bytes;
      add_named(parser, body->initializers, tdl_proto_find(tensor, TENSOR_NAME).bytes, field.bytes,
                sparse);
    }
  }
  parser->depth--;
  body->parts = parser->parts - parts_before;
  return body;
}

static void parse_function(Parser *parser, TdlSpan message) {
  TdlOnnxBody *body = add_body(parser, message);
  const guint parts_before = parser->parts;
  TdlSpan texts[FUNCTION_OVERLOAD + 1] = {0};
  for (TdlProto field = {message}; next(parser, &field);) {
    if (field.number == FUNCTION_NODE)
      parse_node(parser, field.bytes, body->nodes);
    else if (field.number == FUNCTION_INPUT || field.number == FUNCTION_OUTPUT)
      add_named(parser, field.number == FUNCTION_INPUT ? body->inputs : body->outputs, field.bytes,
                (TdlSpan){0}, FALSE);
    else if (field.number == FUNCTION_DEFAULT)
      parse_attribute(parser, field.bytes, body->defaults);
    else if (field.number == FUNCTION_OPSET)
      parse_opset(field.bytes, &body->opset);
    else if (field.number < G_N_ELEMENTS(texts))
      texts[field.number] = field.bytes;
  }
  body->parts = parser->parts - parts_before;
  g_hash_table_insert(
      parser->model->functions,
      keep_type(parser, texts[FUNCTION_DOMAIN], texts[FUNCTION_NAME], texts[FUNCTION_OVERLOAD]),
      body);
}

TdlOnnxModel *tdl_onnx_parse(GBytes *bytes, GHashTable *metadata, GError **error) {
  g_autoptr(TdlOnnxModel) model = g_new(TdlOnnxModel, 1);
  *model = (TdlOnnxModel){.functions = g_hash_table_new(tdl_onnx_name_hash, g_str_equal),
                          .bodies = g_ptr_array_new_with_free_func(free_body),
                          .strings = g_string_chunk_new(4096)};
  Parser parser = {model};
  int opset = 0;
  gboolean has_opsets = FALSE;
  for (TdlProto field = {{g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)}};
       next(&parser, &field);) {
    if (field.number == MODEL_GRAPH) {
      model->graph = parse_graph(&parser, field.bytes);
    } else if (field.number == MODEL_OPSET) {
      parse_opset(field.bytes, &opset);
      has_opsets = TRUE;
    } else if (field.number == MODEL_FUNCTION) {
      parse_function(&parser, field.bytes);
    } else if (field.number == MODEL_METADATA) {
      check_limit(&parser, g_hash_table_size(metadata) + 1, MAX_METADATA_KEYS, "metadata keys");
      const char *key = keep_string(&parser, tdl_proto_find(field.bytes, PAIR_KEY).bytes);
      g_hash_table_insert(metadata, g_strdup(key),
                          tdl_span_to_string(tdl_proto_find(field.bytes, PAIR_VALUE).bytes));
    }
  }
  if (parser.error != NULL) {
    g_propagate_error(error, parser.error);
    return NULL;
  }
  if (model->graph == NULL || !has_opsets) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_INVALID_MODEL,
                "the ONNX file is truncated or damaged: it has no %s",
                model->graph == NULL ? "graph" : "opset");
    return NULL;
  }
  model->graph->opset = opset;
  return g_steal_pointer(&model);
}

void tdl_onnx_model_free(TdlOnnxModel *model) {
  g_hash_table_unref(model->functions);
  g_ptr_array_unref(model->bodies);
  g_string_chunk_free(model->strings);
  g_free(model);
}
