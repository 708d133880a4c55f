/* A model's outputs as GstTensors, and in caps. Their data is shared, never copied. */
#include "internal.h"

/* For a model that neither a .modelinfo file nor its family names. */
#define DEFAULT_GROUP "tidlinfer-out"
#define SSD_GROUP "ssd-mobilenet-v1-variant-1-out"

typedef struct {
  GQuark id;
  gboolean col_major;
} Identity;

struct _TdlTensorGroup {
  GArray *identities; /* One for each output. */
  const char *id;     /* Interned. */
  GValue caps;        /* A unique list of GstCaps; unset if caps do not announce the group. */
};

static const struct {
  const char *name;
  GstTensorDataType type;
} data_types[] = {
    {"float32", GST_TENSOR_DATA_TYPE_FLOAT32}, {"uint8", GST_TENSOR_DATA_TYPE_UINT8},
    {"int8", GST_TENSOR_DATA_TYPE_INT8},       {"uint16", GST_TENSOR_DATA_TYPE_UINT16},
    {"int16", GST_TENSOR_DATA_TYPE_INT16},     {"int32", GST_TENSOR_DATA_TYPE_INT32},
    {"int64", GST_TENSOR_DATA_TYPE_INT64},
};

/* The only others are bool, whose bytes are 0 and 1. */
static gsize find_data_type(const char *name) {
  for (gsize i = 0; i < G_N_ELEMENTS(data_types); i++)
    if (g_str_equal(name, data_types[i].name))
      return i;
  return find_data_type("uint8");
}

/* The decoders of 1.28 want YOLOv8's tensors called col-major, though they are not. */
static gboolean is_called_col_major(GVariant *output, const char *group) {
  const char *order;
  if (g_variant_lookup(output, "dims_order", "&s", &order))
    return g_ascii_strcasecmp(order, "col-major") == 0;
  return !GST_CHECK_VERSION(1, 29, 0) && g_str_has_prefix(group, "yolo-v8-");
}

/* The one decoder of 1.26 knows an SSD's outputs by other ids. */
static const char *id_for_this_version(const char *id, const char *group) {
  static const char *const renamed[][2] = {
      {SSD_GROUP "-boxes", "Gst.Model.ObjectDetector.Boxes"},
      {SSD_GROUP "-scores", "Gst.Model.ObjectDetector.Scores"},
      {SSD_GROUP "-classes", "Gst.Model.ObjectDetector.Classes"},
      {"generic-variant-1-out-count", "Gst.Model.ObjectDetector.NumDetections"},
  };
  if (GST_CHECK_VERSION(1, 28, 0) || !g_str_equal(group, SSD_GROUP))
    return id;
  for (gsize i = 0; i < G_N_ELEMENTS(renamed); i++)
    if (g_str_equal(id, renamed[i][0]))
      return renamed[i][1];
  return id;
}

#if GST_CHECK_VERSION(1, 28, 0)
static void take_dims(GstStructure *tensor, GVariant *output, const char *group) {
  g_autoptr(GVariant) shape = g_variant_lookup_value(output, "shape", G_VARIANT_TYPE("ai"));
  gsize rank;
  const gint32 *sizes = g_variant_get_fixed_array(shape, &rank, sizeof *sizes);
  GValue dims = G_VALUE_INIT;
  gst_value_array_init(&dims, rank);
  for (gsize axis = 0; axis < rank; axis++) {
    /* ssdtensordec takes the number of boxes only as 0, which means any. */
    const gboolean is_open = axis == 1 && g_str_equal(group, SSD_GROUP);
    GValue size = G_VALUE_INIT;
    g_value_set_int(g_value_init(&size, G_TYPE_INT), is_open ? 0 : sizes[axis]);
    gst_value_array_append_and_take_value(&dims, &size);
  }
  gst_structure_take_value(tensor, "dims", &dims);
}

static void announce(TdlTensorGroup *group, GVariant *output, const Identity *identity) {
  const char *dtype = "";
  g_variant_lookup(output, "dtype", "&s", &dtype);
  GstStructure *tensor = gst_structure_new(
      "tensor/strided", "tensor-id", G_TYPE_STRING, g_quark_to_string(identity->id), "dims-order",
      G_TYPE_STRING, identity->col_major ? "col-major" : "row-major", "type", G_TYPE_STRING,
      data_types[find_data_type(dtype)].name, NULL);
  take_dims(tensor, output, group->id);
  GValue caps = G_VALUE_INIT;
  g_value_take_boxed(g_value_init(&caps, GST_TYPE_CAPS), gst_caps_new_full(tensor, NULL));
  if (!G_IS_VALUE(&group->caps))
    g_value_init(&group->caps, GST_TYPE_UNIQUE_LIST);
  gst_value_unique_list_append_and_take_value(&group->caps, &caps);
}
#else
/* Caps have no place for tensors yet. */
static void announce(TdlTensorGroup *group, GVariant *output, const Identity *identity) {}
#endif

TdlTensorGroup *tdl_tensor_group_new(TidlInferDescription *description, gboolean in_caps) {
  g_autoptr(GVariant) report = tidlinfer_description_inspect_outputs(description);
  const char *stated = NULL;
  g_variant_lookup(report, "group_id", "&s", &stated);
  TdlTensorGroup *group = g_atomic_rc_box_new0(TdlTensorGroup);
  group->identities = g_array_new(FALSE, FALSE, sizeof(Identity));
  group->id = g_intern_string(stated ? stated : DEFAULT_GROUP);

  g_autoptr(GVariant) outputs = g_variant_lookup_value(report, "outputs", NULL);
  for (gsize i = 0; i < g_variant_n_children(outputs); i++) {
    g_autoptr(GVariant) output = g_variant_get_child_value(outputs, i);
    const char *id = "";
    const gboolean has_id = g_variant_lookup(output, "id", "&s", &id);
    if (!has_id)
      g_variant_lookup(output, "name", "&s", &id);
    const Identity identity = {g_quark_from_string(id_for_this_version(id, group->id)),
                               is_called_col_major(output, group->id)};
    g_array_append_val(group->identities, identity);
    /* A decoder refuses a group that has a tensor too many. */
    if (in_caps && (has_id || !stated))
      announce(group, output, &identity);
  }
  return group;
}

TdlTensorGroup *tdl_tensor_group_ref(TdlTensorGroup *group) {
  return group ? g_atomic_rc_box_acquire(group) : NULL;
}

static void group_clear(gpointer data) {
  TdlTensorGroup *group = data;
  g_array_unref(group->identities);
  g_value_unset(&group->caps);
}

void tdl_tensor_group_unref(TdlTensorGroup *group) {
  if (group)
    g_atomic_rc_box_release_full(group, group_clear);
}

void tdl_tensor_group_identify(const TdlTensorGroup *group, TdlMetaEntry *entry) {
  for (guint i = 0; group && i < MIN(entry->tensors->len, group->identities->len); i++) {
    const Identity *identity = &g_array_index(group->identities, Identity, i);
    TdlMetaTensor *tensor = &g_array_index(entry->tensors, TdlMetaTensor, i);
    tensor->id = identity->id;
    tensor->col_major = identity->col_major;
  }
}

GstCaps *tdl_tensor_group_add_to_caps(const TdlTensorGroup *group, GstCaps *caps) {
  if (!group || !G_IS_VALUE(&group->caps))
    return caps;
  caps = gst_caps_make_writable(caps);
  for (guint i = 0; i < gst_caps_get_size(caps); i++) {
    GstStructure *video = gst_caps_get_structure(caps, i);
    g_autoptr(GstStructure) groups = NULL;
    if (!gst_structure_get(video, TDL_TENSORS_FIELD, GST_TYPE_STRUCTURE, &groups, NULL))
      groups = gst_structure_new_empty("tensorgroups");
    gst_structure_set_value(groups, group->id, &group->caps);
    gst_structure_set(video, TDL_TENSORS_FIELD, GST_TYPE_STRUCTURE, groups, NULL);
  }
  return caps;
}

/* NULL if it has no id. A scalar becomes a vector of one, since a GstTensor needs an axis. */
static GstTensor *to_tensor(const TdlMetaTensor *from) {
  if (from->id == 0)
    return NULL;
  const guint rank = MAX(from->dims->len, 1);
  g_autofree gsize *dims = g_new(gsize, rank);
  for (guint axis = 0; axis < rank; axis++)
    dims[axis] = axis < from->dims->len ? g_array_index(from->dims, int, axis) : 1;
  return gst_tensor_new_simple(
      from->id, data_types[find_data_type(from->type)].type, gst_buffer_ref(from->data),
      from->col_major ? GST_TENSOR_DIM_ORDER_COL_MAJOR : GST_TENSOR_DIM_ORDER_ROW_MAJOR, rank,
      dims);
}

void tdl_tensors_mirror_frame(const TdlMetaEntry *entry, GstBuffer *buffer) {
  g_autofree GstTensor **tensors = g_new(GstTensor *, entry->tensors->len);
  guint count = 0;
  for (guint i = 0; i < entry->tensors->len; i++) {
    tensors[count] = to_tensor(&g_array_index(entry->tensors, TdlMetaTensor, i));
    count += tensors[count] != NULL;
  }
  if (count > 0)
    gst_tensor_meta_set(gst_buffer_add_tensor_meta(buffer), count, g_steal_pointer(&tensors));
}

void tdl_tensors_mirror_object(const TdlMetaEntry *entry, TdlRelations *relations,
                               guint detection) {
#if GST_CHECK_VERSION(1, 28, 0)
  for (guint i = 0; i < entry->tensors->len; i++) {
    GstTensor *tensor = to_tensor(&g_array_index(entry->tensors, TdlMetaTensor, i));
    if (!tensor)
      continue;
    GstAnalyticsTensorMtd added;
    if (gst_analytics_relation_meta_add_tensor_mtd_simple(
            relations, tensor->id, tensor->data_type, gst_buffer_ref(tensor->data),
            tensor->dims_order, tensor->num_dims, tensor->dims, &added))
      gst_analytics_relation_meta_set_relation(relations, GST_ANALYTICS_REL_TYPE_RELATE_TO,
                                               detection, added.id);
    gst_tensor_free(tensor);
  }
#endif
}
