/* The meta's public layout. Fields may be added; none may go or change.
 *
 * Lists are GValueArrays, which GLib deprecates but keeps, because PyGObject turns them into
 * Python lists and cannot read a GstValueArray at all. */
#define GLIB_DISABLE_DEPRECATION_WARNINGS

#include "fields.h"
#include "internal.h"

static const char *const status_names[] = {
    [TDL_STATUS_INFERRED] = "inferred",
    [TDL_STATUS_SKIPPED] = "skipped",
    [TDL_STATUS_FAILED] = "failed",
    [TDL_STATUS_STILL] = "still",
};

/* Any other field of an object or an entry may be an attribute. */
static const char *const object_fields[] = {"label",     "class-id",  "score",    "x",
                                            "y",         "width",     "height",   "element",
                                            "id",        "parent-id", "track-id", "analytics-id",
                                            "predicted", "classes",   NULL};
static const char *const entry_fields[] = {
    "element", "model",   "decoder", "status",  "error",    "object-id",  "x",
    "y",       "width",   "height",  "scale-x", "scale-y",  "offset-x",   "offset-y",
    "shear-x", "shear-y", "tensors", "classes", "segments", "incomplete", NULL};

static GValue *list_append(GValueArray *list, GType type) {
  g_value_array_append(list, NULL);
  return g_value_init(&list->values[list->n_values - 1], type);
}

typedef GstStructure *(*WriteItem)(const GArray *items, guint index);

static void set_list(GstStructure *structure, const char *field, const GArray *items,
                     WriteItem write) {
  guint length = items ? items->len : 0;
  GValueArray *list = g_value_array_new(length);
  for (guint i = 0; i < length; i++)
    g_value_take_boxed(list_append(list, GST_TYPE_STRUCTURE), write(items, i));
  tdl_fields_take_boxed(structure, field, G_TYPE_VALUE_ARRAY, list);
}

static GstStructure *new_labelled(const char *name, const char *label, int class_id, double score) {
  return gst_structure_new(name, "label", G_TYPE_STRING, label, "class-id", G_TYPE_INT, class_id,
                           "score", G_TYPE_DOUBLE, score, NULL);
}

static GstStructure *write_class(const GArray *classes, guint index) {
  const TidlInferClass *class = &g_array_index(classes, TidlInferClass, index);
  return new_labelled("class", class->label, class->class_id, class->score);
}

static GstStructure *write_tensor(const GArray *tensors, guint index) {
  const TdlMetaTensor *tensor = &g_array_index(tensors, TdlMetaTensor, index);
  GstStructure *structure =
      gst_structure_new("tensor", "name", G_TYPE_STRING, tensor->name, "type", G_TYPE_STRING,
                        tensor->type, "data", GST_TYPE_BUFFER, tensor->data, NULL);
  GValueArray *dims = g_value_array_new(tensor->dims->len);
  for (guint i = 0; i < tensor->dims->len; i++)
    g_value_set_int(list_append(dims, G_TYPE_INT), g_array_index(tensor->dims, int, i));
  tdl_fields_take_boxed(structure, "dims", G_TYPE_VALUE_ARRAY, dims);
  return structure;
}

/* What objects, weak objects and segments have in common. */
static GstStructure *write_finding(const GArray *objects, guint index) {
  const TidlInferObject *object = &g_array_index(objects, TidlInferObject, index);
  GstStructure *structure = new_labelled("object", object->label, object->class_id, object->score);
  tdl_fields_set_box(structure, &object->box);
  gst_structure_set(structure, "element", G_TYPE_STRING, object->element, "parent-id", G_TYPE_INT,
                    object->parent_id, NULL);
  tdl_fields_set_attributes(structure, object->attributes);
  return structure;
}

static GstStructure *write_object(const GArray *objects, guint index) {
  const TidlInferObject *object = &g_array_index(objects, TidlInferObject, index);
  GstStructure *structure = write_finding(objects, index);
  gst_structure_set(structure, "id", G_TYPE_INT, (int)index, "predicted", G_TYPE_BOOLEAN,
                    object->predicted, NULL);
  if (object->track_id != 0)
    gst_structure_set(structure, "track-id", G_TYPE_UINT64, object->track_id, NULL);
  if (object->analytics_id != TDL_NO_OBJECT)
    gst_structure_set(structure, "analytics-id", G_TYPE_INT, object->analytics_id, NULL);
  set_list(structure, "classes", object->classes, write_class);
  return structure;
}

static GstStructure *write_entry(const GArray *entries, guint index) {
  const TdlMetaEntry *entry = &g_array_index(entries, TdlMetaEntry, index);
  const TidlInferMapping *mapping = &entry->mapping;
  GstStructure *structure =
      gst_structure_new("entry", "element", G_TYPE_STRING, entry->element, "model", G_TYPE_STRING,
                        entry->model, "status", G_TYPE_STRING, status_names[entry->status],
                        "object-id", G_TYPE_INT, entry->object_id, NULL);
  if (entry->decoder)
    gst_structure_set(structure, "decoder", G_TYPE_STRING, entry->decoder, NULL);
  if (entry->error)
    gst_structure_set(structure, "error", G_TYPE_STRING, entry->error, NULL);
  if (entry->incomplete)
    gst_structure_set(structure, "incomplete", G_TYPE_STRING, entry->incomplete, NULL);
  tdl_fields_set_box(structure, &entry->region);
  gst_structure_set(structure, "scale-x", G_TYPE_DOUBLE, (double)mapping->scale_x, "scale-y",
                    G_TYPE_DOUBLE, (double)mapping->scale_y, "offset-x", G_TYPE_DOUBLE,
                    (double)mapping->offset_x, "offset-y", G_TYPE_DOUBLE, (double)mapping->offset_y,
                    "transposed", G_TYPE_BOOLEAN, mapping->transposed, "shear-x", G_TYPE_DOUBLE,
                    (double)mapping->shear_x, "shear-y", G_TYPE_DOUBLE, (double)mapping->shear_y,
                    NULL);
  set_list(structure, "tensors", entry->tensors, write_tensor);
  set_list(structure, "classes", entry->classes, write_class);
  set_list(structure, "segments", entry->segments, write_finding);
  tdl_fields_set_attributes(structure, entry->attributes);
  return structure;
}

static GstStructure *write_zone_class(const GArray *classes, guint index) {
  const TdlClassCount *class = &g_array_index(classes, TdlClassCount, index);
  return gst_structure_new("class", "label", G_TYPE_STRING, class->label, "count", G_TYPE_INT,
                           (int)class->count, NULL);
}

static GstStructure *write_line_class(const GArray *classes, guint index) {
  const TdlClassCount *class = &g_array_index(classes, TdlClassCount, index);
  return gst_structure_new("class", "label", G_TYPE_STRING, class->label, "in", G_TYPE_UINT64,
                           class->in, "out", G_TYPE_UINT64, class->out, NULL);
}

static GstStructure *write_zone(const GArray *zones, guint index) {
  const TdlMetaShape *zone = TDL_META_SHAPE(zones, index);
  GstStructure *structure =
      gst_structure_new("zone", "name", G_TYPE_STRING, zone->name, "points", G_TYPE_BYTES,
                        zone->points, "count", G_TYPE_INT, zone->count, NULL);
  set_list(structure, "classes", zone->classes, write_zone_class);
  return structure;
}

static GstStructure *write_line(const GArray *lines, guint index) {
  const TdlMetaShape *line = TDL_META_SHAPE(lines, index);
  GstStructure *structure = gst_structure_new("line", "name", G_TYPE_STRING, line->name, "points",
                                              G_TYPE_BYTES, line->points, "in", G_TYPE_UINT64,
                                              line->in, "out", G_TYPE_UINT64, line->out, NULL);
  set_list(structure, "classes", line->classes, write_line_class);
  return structure;
}

static GstStructure *write_event(const GArray *events, guint index) {
  const TdlZoneEvent *event = &g_array_index(events, TdlZoneEvent, index);
  GstStructure *structure = gst_structure_new(
      "event", "type", G_TYPE_STRING, tdl_event_type_name(event->type), "name", G_TYPE_STRING,
      event->name, "track-id", G_TYPE_UINT64, event->track_id, "label", G_TYPE_STRING, event->label,
      "ago", G_TYPE_DOUBLE, event->ago, NULL);
  if (event->track_id == 0)
    gst_structure_set(structure, "count", G_TYPE_INT, (int)event->count, NULL);
  if (event->dwell >= 0)
    gst_structure_set(structure, "dwell", G_TYPE_DOUBLE, event->dwell, NULL);
  if (event->speed >= 0)
    gst_structure_set(structure, "speed", G_TYPE_DOUBLE, event->speed, NULL);
  return structure;
}

void tdl_meta_to_structure(const TdlMeta *meta, GstStructure *structure) {
  gst_structure_set(structure, "width", G_TYPE_INT, meta->width, "height", G_TYPE_INT, meta->height,
                    "crop-x", G_TYPE_INT, meta->crop_x, "crop-y", G_TYPE_INT, meta->crop_y, NULL);
  gst_structure_set(structure, "analytics-count", G_TYPE_INT, (int)meta->analytics_count, NULL);
  set_list(structure, "entries", meta->entries, write_entry);
  set_list(structure, "objects", meta->objects, write_object);
  set_list(structure, "weak-objects", meta->weak_objects, write_finding);
  set_list(structure, "zones", meta->zones, write_zone);
  set_list(structure, "lines", meta->lines, write_line);
  set_list(structure, "events", meta->events, write_event);
}

/* An id below `n_objects`, or TDL_NO_OBJECT. */
static int get_id(const GstStructure *structure, const char *field, guint n_objects) {
  int id = tdl_fields_get_int(structure, field, TDL_NO_OBJECT);
  return id >= 0 && (guint)id < n_objects ? id : TDL_NO_OBJECT;
}

static const GValueArray *get_list(const GstStructure *structure, const char *field) {
  static const GValueArray empty;
  const GValueArray *list = tdl_fields_get_boxed(structure, field, G_TYPE_VALUE_ARRAY);
  return list ? list : &empty;
}

/* NULL past the last structure. */
static const GstStructure *list_get(const GValueArray *list, guint index) {
  return index < list->n_values && GST_VALUE_HOLDS_STRUCTURE(&list->values[index])
             ? gst_value_get_structure(&list->values[index])
             : NULL;
}

static void read_classes(const GValueArray *list, GArray *classes) {
  const GstStructure *item;
  for (guint i = 0; (item = list_get(list, i)); i++) {
    TidlInferClass class = {tdl_fields_dup_string(item, "label"),
                            tdl_fields_get_int(item, "class-id", -1),
                            tdl_fields_get_float(item, "score")};
    g_array_append_val(classes, class);
  }
}

static void read_tensors(const GValueArray *list, GArray *tensors) {
  const GstStructure *item;
  for (guint i = 0; (item = list_get(list, i)); i++) {
    GstBuffer *data = tdl_fields_get_boxed(item, "data", GST_TYPE_BUFFER);
    TdlMetaTensor tensor = {
        tdl_fields_dup_string(item, "name"), tdl_fields_dup_string(item, "type"),
        g_array_new(FALSE, FALSE, sizeof(int)), data ? gst_buffer_ref(data) : gst_buffer_new()};
    const GValueArray *dims = get_list(item, "dims");
    for (guint axis = 0; axis < dims->n_values && G_VALUE_HOLDS_INT(&dims->values[axis]); axis++) {
      int size = g_value_get_int(&dims->values[axis]);
      g_array_append_val(tensor.dims, size);
    }
    g_array_append_val(tensors, tensor);
  }
}

static void read_objects(const GValueArray *list, const TdlMeta *meta, GArray *objects) {
  const GstStructure *item;
  for (guint i = 0; (item = list_get(list, i)); i++) {
    TidlInferObject object = tdl_object_new(
        tdl_fields_dup_string(item, "label"), tdl_fields_get_int(item, "class-id", -1),
        tdl_fields_get_float(item, "score"), tdl_fields_get_box(item));
    object.parent_id = get_id(item, "parent-id", meta->objects->len);
    object.element = tdl_fields_dup_string(item, "element");
    object.analytics_id = get_id(item, "analytics-id", G_MAXINT);
    gst_structure_get_uint64(item, "track-id", &object.track_id);
    gst_structure_get_boolean(item, "predicted", &object.predicted);
    g_autoptr(GPtrArray) attributes = tdl_fields_dup_attributes(item, object_fields);
    tdl_object_add(&object, attributes);
    const GValueArray *classes = get_list(item, "classes");
    if (classes->n_values > 0) {
      object.classes = tdl_classes_new();
      read_classes(classes, object.classes);
    }
    g_array_append_val(objects, object);
  }
}

static TdlStatus get_status(const GstStructure *structure) {
  const char *name = gst_structure_get_string(structure, "status");
  for (TdlStatus status = 0; status < G_N_ELEMENTS(status_names); status++)
    if (g_strcmp0(name, status_names[status]) == 0)
      return status;
  return TDL_STATUS_SKIPPED;
}

static void read_entry(const GstStructure *item, TdlMeta *meta) {
  const TidlInferBox region = tdl_fields_get_box(item);
  TdlMetaEntry *entry = tdl_meta_add_entry(
      meta, gst_structure_get_string(item, "element"), gst_structure_get_string(item, "model"),
      get_status(item), get_id(item, "object-id", meta->objects->len), &region);
  entry->decoder = g_strdup(gst_structure_get_string(item, "decoder"));
  entry->error = g_strdup(gst_structure_get_string(item, "error"));
  entry->incomplete = g_strdup(gst_structure_get_string(item, "incomplete"));
  entry->mapping = (TidlInferMapping){
      tdl_fields_get_float(item, "scale-x"), tdl_fields_get_float(item, "scale-y"),
      tdl_fields_get_float(item, "offset-x"), tdl_fields_get_float(item, "offset-y")};
  gst_structure_get_boolean(item, "transposed", &entry->mapping.transposed);
  entry->mapping.shear_x = tdl_fields_get_float(item, "shear-x");
  entry->mapping.shear_y = tdl_fields_get_float(item, "shear-y");
  read_tensors(get_list(item, "tensors"), entry->tensors);
  read_classes(get_list(item, "classes"), entry->classes);
  read_objects(get_list(item, "segments"), meta, entry->segments);
  entry->attributes = tdl_fields_dup_attributes(item, entry_fields);
}

static GArray *read_class_counts(const GValueArray *list) {
  GArray *classes = tdl_class_counts_new();
  const GstStructure *item;
  for (guint i = 0; (item = list_get(list, i)); i++) {
    TdlClassCount class = {tdl_fields_dup_string(item, "label"),
                           MAX(tdl_fields_get_int(item, "count", 0), 0)};
    gst_structure_get_uint64(item, "in", &class.in);
    gst_structure_get_uint64(item, "out", &class.out);
    g_array_append_val(classes, class);
  }
  return classes;
}

static void read_shapes(const GValueArray *list, GArray *shapes) {
  const GstStructure *item;
  for (guint i = 0; (item = list_get(list, i)); i++) {
    TdlMetaShape shape = {tdl_fields_dup_string(item, "name"), tdl_fields_dup_bytes(item, "points"),
                          tdl_fields_get_int(item, "count", 0)};
    gst_structure_get_uint64(item, "in", &shape.in);
    gst_structure_get_uint64(item, "out", &shape.out);
    shape.classes = read_class_counts(get_list(item, "classes"));
    g_array_append_val(shapes, shape);
  }
}

static void read_events(const GValueArray *list, GArray *events) {
  const GstStructure *item;
  for (guint i = 0; (item = list_get(list, i)); i++)
    for (TdlEventType type = 0; tdl_event_type_name(type); type++)
      if (g_strcmp0(gst_structure_get_string(item, "type"), tdl_event_type_name(type)) == 0) {
        TdlZoneEvent event = {type,
                              tdl_fields_dup_string(item, "name"),
                              0,
                              tdl_fields_dup_string(item, "label"),
                              .dwell = -1,
                              .speed = -1,
                              .count = MAX(tdl_fields_get_int(item, "count", 0), 0)};
        gst_structure_get_uint64(item, "track-id", &event.track_id);
        gst_structure_get_double(item, "ago", &event.ago);
        gst_structure_get_double(item, "dwell", &event.dwell);
        gst_structure_get_double(item, "speed", &event.speed);
        g_array_append_val(events, event);
      }
}

TdlMeta *tdl_meta_from_structure(const GstStructure *structure) {
  TdlMeta *meta = tdl_meta_new(tdl_fields_get_int(structure, "width", 0),
                               tdl_fields_get_int(structure, "height", 0));
  meta->analytics_count = MAX(tdl_fields_get_int(structure, "analytics-count", 0), 0);
  meta->crop_x = tdl_fields_get_int(structure, "crop-x", 0);
  meta->crop_y = tdl_fields_get_int(structure, "crop-y", 0);
  read_objects(get_list(structure, "objects"), meta, meta->objects);
  read_objects(get_list(structure, "weak-objects"), meta, meta->weak_objects);
  read_shapes(get_list(structure, "zones"), meta->zones);
  read_shapes(get_list(structure, "lines"), meta->lines);
  read_events(get_list(structure, "events"), meta->events);
  const GValueArray *entries = get_list(structure, "entries");
  const GstStructure *item;
  for (guint i = 0; (item = list_get(entries, i)); i++)
    read_entry(item, meta);
  return meta;
}
