/* The graph as text, or for Graphviz. */
#include "graph/ops/table.h"

static void append_ints(GString *text, const char *label, const int *values, int count) {
  g_string_append_printf(text, " %s=", label);
  for (int i = 0; i < count; i++)
    g_string_append_printf(text, "%s%d", i > 0 ? "," : "", values[i]);
}

static void append_window(GString *text, const TdlWindow *window) {
  append_ints(text, "stride", window->stride, 2);
  if (window->dilation[0] != 1 || window->dilation[1] != 1)
    append_ints(text, "dilation", window->dilation, 2);
  append_ints(text, "before", window->pad_before, 2);
  append_ints(text, "after", window->pad_after, 2);
}

static void append_unary(GString *text, const char *label, const TdlUnary *unary) {
  g_string_append_printf(text, " %s%s", label, tdl_unary_name(unary->kind));
  if (unary->alpha != 0 || unary->beta != 0) {
    char alpha[G_ASCII_DTOSTR_BUF_SIZE], beta[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(text, "(%s,%s)",
                           g_ascii_formatd(alpha, sizeof alpha, "%g", unary->alpha),
                           g_ascii_formatd(beta, sizeof beta, "%g", unary->beta));
  }
}

static void append_attrs(GString *text, const TdlNode *node) {
  static const char *const reductions[] = {"sum", "mean", "max", "min", "prod"};
  static const char *const resizes[] = {"nearest", "linear", "cubic"};
  const TdlAttrs *attrs = &node->attrs;
  const int rank = node->outputs[0]->type.shape.rank;
  switch (node->op) {
  case TDL_OP_CONV:
  case TDL_OP_CONV_TRANSPOSE:
    append_window(text, &attrs->conv.window);
    append_ints(text, "groups", &attrs->conv.groups, 1);
    break;
  case TDL_OP_POOL:
    append_ints(text, attrs->pool.average ? "average" : "max", attrs->pool.size, 2);
    append_window(text, &attrs->pool.window);
    break;
  case TDL_OP_RESIZE:
    g_string_append_printf(text, " %s", resizes[attrs->resize.mode]);
    break;
  case TDL_OP_UNARY:
    append_unary(text, "", &attrs->unary);
    break;
  case TDL_OP_BINARY:
    g_string_append_printf(text, " %s", tdl_binary_name(attrs->binary));
    break;
  case TDL_OP_TRANSPOSE:
    append_ints(text, "perm", attrs->perm, rank);
    break;
  case TDL_OP_SLICE:
    append_ints(text, "start", attrs->slice.start, rank);
    append_ints(text, "step", attrs->slice.step, rank);
    break;
  case TDL_OP_PAD:
    append_ints(text, "before", attrs->pad.before, rank);
    break;
  case TDL_OP_REDUCE:
    g_string_append_printf(text, " %s", reductions[attrs->reduce.kind]);
    break;
  case TDL_OP_CONCAT:
  case TDL_OP_GATHER:
  case TDL_OP_GATHER_ELEMENTS:
  case TDL_OP_SOFTMAX:
  case TDL_OP_NORMALIZE:
  case TDL_OP_ARG_REDUCE:
  case TDL_OP_TOP_K:
    /* The attributes of all these start with the axis. */
    append_ints(text, "axis", &attrs->axis, 1);
    break;
  default:
    break;
  }
  if (node->activation.kind != TDL_UNARY_NONE)
    append_unary(text, "activation=", &node->activation);
}

/* Names come from the model file, so nothing in them may end the string or the line. */
static void append_escaped(GString *text, const char *name) {
  for (const char *c = name; *c != '\0'; c++) {
    if (*c == '"' || *c == '\\')
      g_string_append_c(text, '\\');
    g_string_append_c(text, g_ascii_iscntrl(*c) ? ' ' : *c);
  }
}

static void append_type(GString *text, const TdlValue *value) {
  g_autofree char *type = tdl_type_to_string(&value->type);
  g_string_append(text, type);
  if (value->channels != NULL)
    g_string_append_printf(text, " per channel of axis %d", value->channels->axis);
}

static void append_reference(GString *text, const TdlValue *value) {
  if (value == NULL) {
    g_string_append(text, "none");
  } else if (tdl_value_is_constant(value)) {
    g_string_append(text, "constant ");
    append_type(text, value);
  } else {
    g_string_append_printf(text, "%%%u", value->id);
  }
}

static void end_line(GString *text, const TdlValue *value, const char *name) {
  g_string_append(text, " : ");
  append_type(text, value);
  g_string_append(text, " \"");
  append_escaped(text, name);
  g_string_append(text, "\"\n");
}

static void dump_text(GString *text, const TdlGraph *graph) {
  for (guint i = 0; i < graph->inputs->len; i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    g_string_append_printf(text, "%%%u = input", input->id);
    end_line(text, input, input->name);
  }
  TDL_FOR_EACH_NODE (node, graph) {
    for (guint i = 0; i < node->n_outputs; i++)
      g_string_append_printf(text, "%s%%%u", i > 0 ? ", " : "", node->outputs[i]->id);
    g_string_append_printf(text, " = %s(", tdl_op_name(node->op));
    for (guint i = 0; i < node->n_inputs; i++) {
      g_string_append(text, i > 0 ? ", " : "");
      append_reference(text, node->inputs[i]);
    }
    g_string_append_c(text, ')');
    append_attrs(text, node);
    if (node->allows_half && tdl_node_macs(node) > 0)
      g_string_append(text, " half");
    if (node->source_layer >= 0)
      g_string_append_printf(text, " layer=%d", node->source_layer);
    end_line(text, node->outputs[0], node->name);
  }
  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlOutput *output = &g_array_index(graph->outputs, TdlOutput, i);
    g_string_append(text, "output ");
    append_reference(text, output->value);
    end_line(text, output->value, output->name);
  }
}

/* A node goes by the id of its first output. Constants are left out. */
static void append_edge(GString *text, const TdlValue *value, char target_kind, guint target) {
  if (value == NULL || tdl_value_is_constant(value))
    return;
  const TdlValue *source = value->producer != NULL ? value->producer->outputs[0] : value;
  g_string_append_printf(text, "  v%u -> %c%u [label=\"", source->id, target_kind, target);
  append_type(text, value);
  g_string_append(text, "\"];\n");
}

static void append_terminal(GString *text, char kind, guint id, const char *name) {
  g_string_append_printf(text, "  %c%u [shape=ellipse, label=\"", kind, id);
  append_escaped(text, name);
  g_string_append(text, "\"];\n");
}

static void dump_graphviz(GString *text, const TdlGraph *graph) {
  g_string_append(text, "digraph model {\n  node [shape=box];\n");
  for (guint i = 0; i < graph->inputs->len; i++) {
    const TdlValue *input = graph->inputs->pdata[i];
    append_terminal(text, 'v', input->id, input->name);
  }
  TDL_FOR_EACH_NODE (node, graph) {
    g_string_append_printf(text, "  v%u [label=\"%s", node->outputs[0]->id, tdl_op_name(node->op));
    append_attrs(text, node);
    g_string_append(text, "\\n");
    append_escaped(text, node->name);
    g_string_append(text, "\"];\n");
    for (guint i = 0; i < node->n_inputs; i++)
      append_edge(text, node->inputs[i], 'v', node->outputs[0]->id);
  }
  for (guint i = 0; i < graph->outputs->len; i++) {
    const TdlOutput *output = &g_array_index(graph->outputs, TdlOutput, i);
    append_terminal(text, 'o', i, output->name);
    append_edge(text, output->value, 'o', i);
  }
  g_string_append(text, "}\n");
}

char *tdl_graph_dump(const TdlGraph *graph, gboolean graphviz) {
  GString *text = g_string_new(NULL);
  (graphviz ? dump_graphviz : dump_text)(text, graph);
  return g_string_free(text, FALSE);
}
