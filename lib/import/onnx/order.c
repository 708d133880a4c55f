#include "import/onnx/order.h"

#include <string.h>

#include "import/onnx/operators.h"

#define MAX_LIST_BYTES 2048

typedef enum { UNSEEN, OPEN, DONE } Mark;

typedef struct {
  const TdlOnnxBody *body;
  GHashTable *producers; /* From name to node index + 1. */
  guint8 *marks;
  GArray *stack, *order;
} Sorter;

static void push_producer(Sorter *sorter, const char *name) {
  const guint place = GPOINTER_TO_UINT(g_hash_table_lookup(sorter->producers, name));
  /* The low bit tells a node that is to be opened from one that is to be closed. */
  const guint entry = (place - 1) << 1;
  if (place != 0)
    g_array_append_val(sorter->stack, entry);
}

static void push_output_producers(Sorter *sorter, const TdlOnnxBody *body) {
  for (guint i = 0; i < body->outputs->len; i++)
    push_producer(sorter, g_array_index(body->outputs, TdlOnnxNamed, i).name);
}

/* The graphs in a node's attributes may read any name around them. */
static void push_needs(Sorter *sorter, const TdlOnnxCall *node) {
  for (guint i = node->inputs->len; i-- > 0;)
    push_producer(sorter, node->inputs->pdata[i]);
  for (guint i = 0; i < node->attributes->len; i++) {
    const TdlOnnxBody *inner = g_array_index(node->attributes, TdlOnnxAttribute, i).graph;
    if (inner == NULL)
      continue;
    push_output_producers(sorter, inner);
    for (guint n = 0; n < inner->nodes->len; n++)
      push_needs(sorter, &g_array_index(inner->nodes, TdlOnnxCall, n));
  }
}

/* Appends the nodes on the stack to the order, each after those that it needs. */
static gboolean drain(Sorter *sorter) {
  while (sorter->stack->len > 0) {
    guint *entry = &g_array_index(sorter->stack, guint, sorter->stack->len - 1);
    const guint index = *entry >> 1;
    if (*entry & 1) {
      sorter->marks[index] = DONE;
      g_array_append_val(sorter->order, index);
    } else if (sorter->marks[index] == OPEN) {
      return FALSE;
    } else if (sorter->marks[index] == UNSEEN) {
      sorter->marks[index] = OPEN;
      *entry |= 1;
      push_needs(sorter, &g_array_index(sorter->body->nodes, TdlOnnxCall, index));
      continue;
    }
    g_array_set_size(sorter->stack, sorter->stack->len - 1);
  }
  return TRUE;
}

GArray *tdl_onnx_running_order(const TdlOnnxBody *body) {
  const guint count = body->nodes->len;
  g_autoptr(GHashTable) producers = g_hash_table_new(tdl_onnx_name_hash, g_str_equal);
  for (guint i = 0; i < count; i++) {
    const GPtrArray *outputs = g_array_index(body->nodes, TdlOnnxCall, i).outputs;
    for (guint k = 0; k < outputs->len; k++)
      g_hash_table_insert(producers, outputs->pdata[k], GUINT_TO_POINTER(i + 1));
  }
  g_hash_table_remove(producers, "");

  g_autofree guint8 *needed = g_malloc0(count + 1), *placed = g_malloc0(count + 1);
  g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(guint));
  g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(guint));
  Sorter sorter = {body, producers, needed, stack, order};
  push_output_producers(&sorter, body);
  if (!drain(&sorter))
    return NULL;

  sorter.marks = placed;
  g_array_set_size(order, 0);
  for (guint i = 0; i < count; i++) {
    const guint entry = i << 1;
    if (needed[i] == DONE)
      g_array_append_val(stack, entry);
    drain(&sorter);
  }
  return g_steal_pointer(&order);
}

gboolean tdl_onnx_is_known(const TdlOnnxModel *model, const char *type) {
  return tdl_onnx_find_operator(type) != NULL || g_str_equal(type, "If") ||
         g_hash_table_contains(model->functions, type);
}

char *tdl_onnx_describe_missing(const TdlOnnxModel *model) {
  g_autoptr(GHashTable) missing = g_hash_table_new(tdl_onnx_name_hash, g_str_equal);
  for (guint i = 0; i < model->bodies->len; i++) {
    const GArray *nodes = ((const TdlOnnxBody *)model->bodies->pdata[i])->nodes;
    for (guint n = 0; n < nodes->len; n++) {
      const char *type = g_array_index(nodes, TdlOnnxCall, n).type;
      if (!tdl_onnx_is_known(model, type))
        g_hash_table_add(missing, (gpointer)type);
    }
  }
  g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(missing), (GCompareFunc)strcmp);
  GString *text = g_string_new("the model needs ONNX operators that are not supported: ");
  for (const GList *name = names; name != NULL && text->len < MAX_LIST_BYTES; name = name->next)
    g_string_append_printf(text, "%s%s", (const char *)name->data, name->next ? ", " : "");
  return g_string_free(text, FALSE);
}
