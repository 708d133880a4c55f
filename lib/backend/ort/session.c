#include "backend/ort/session.h"

/* ONNX's numbers for element types. */
static const int elements[TDL_N_DTYPES] = {
    [TDL_F32] = 1, [TDL_U8] = 2,  [TDL_I8] = 3,   [TDL_U16] = 4, [TDL_I16] = 5,
    [TDL_I32] = 6, [TDL_I64] = 7, [TDL_BOOL] = 9, [TDL_F16] = 10};

static gboolean add_entry(const TdlOrt *ort, void *options, const char *key, const char *value,
                          GError **error) {
  return tdl_ort_check(ort, ort->AddSessionConfigEntry(options, key, value), error);
}

static const char *find_detail(const TdlGraph *graph, const char *name) {
  const char *text = NULL;
  if (graph->source_details != NULL)
    g_variant_lookup(graph->source_details, name, "^&ay", &text);
  return text;
}

static gboolean configure(const TdlOrt *ort, void *options, const char *folder,
                          const TdlOrtSettings *settings, GError **error) {
  /* Threads that spin between frames would take cores from the rest of the pipeline. */
  return add_entry(ort, options, "session.intra_op.allow_spinning", "0", error) &&
         (folder == NULL ||
          add_entry(ort, options, "session.model_external_initializers_file_folder_path", folder,
                    error)) &&
         tdl_ort_check(ort, ort->SetIntraOpNumThreads(options, settings->threads), error) &&
         tdl_ort_check(ort, ort->SetSessionGraphOptimizationLevel(options, settings->optimization),
                       error) &&
         tdl_ort_add_provider(ort, options, settings, error);
}

/* From the file at `path`, or without one from the graph's source. */
static gboolean create_from(TdlOrtSession *self, const char *path, const TdlOrtSettings *settings,
                            GError **error) {
  const TdlOrt *ort = self->ort;
  gsize size;
  const void *model = g_bytes_get_data(self->graph->source, &size);
  void *options;
  if (!tdl_ort_check(ort, ort->CreateSessionOptions(&options), error))
    return FALSE;
  const gboolean created =
      configure(ort, options, path == NULL ? find_detail(self->graph, "folder") : NULL, settings,
                error) &&
      tdl_ort_check(ort,
                    path != NULL ? ort->CreateSession(ort->env, path, options, &self->session)
                                 : ort->CreateSessionFromArray(ort->env, model, size, options,
                                                               &self->session),
                    error);
  ort->ReleaseSessionOptions(options);
  return created;
}

/* The library lets external data lie beside a link's target only if it opens that link itself. */
static gboolean create(TdlOrtSession *self, const TdlOrtSettings *settings, GError **error) {
  const char *link = find_detail(self->graph, "link");
  return create_from(self, NULL, settings, link == NULL ? error : NULL) ||
         (link != NULL && create_from(self, link, settings, error));
}

TdlOrtSession *tdl_ort_session_new(const TdlGraph *graph, const char *const *output_names,
                                   const TdlOrtSettings *settings, GError **error) {
  const TdlOrt *ort = tdl_ort_open(error);
  if (ort == NULL)
    return NULL;
  const guint n_outputs = g_strv_length((char **)output_names);
  g_autoptr(TdlOrtSession) self = g_new(TdlOrtSession, 1);
  *self = (TdlOrtSession){ort,
                          graph,
                          .input_names = g_new(const char *, graph->inputs->len),
                          .output_names = output_names,
                          .n_outputs = n_outputs,
                          .outputs = g_new0(TdlTensor, n_outputs),
                          .values = g_new0(void *, n_outputs)};
  for (guint i = 0; i < graph->inputs->len; i++)
    self->input_names[i] = ((const TdlValue *)graph->inputs->pdata[i])->name;
  self->watchdog = tdl_ort_watchdog_new(ort, error);
  return self->watchdog != NULL && create(self, settings, error) ? g_steal_pointer(&self) : NULL;
}

static void release_values(const TdlOrt *ort, void **values, guint count) {
  for (guint i = 0; i < count; i++)
    if (values[i] != NULL)
      ort->ReleaseValue(g_steal_pointer(&values[i]));
}

void tdl_ort_session_free(TdlOrtSession *self) {
  release_values(self->ort, self->values, self->n_outputs);
  if (self->session != NULL)
    self->ort->ReleaseSession(self->session);
  g_clear_pointer(&self->watchdog, tdl_ort_watchdog_free);
  g_free(self->input_names);
  g_free(self->outputs);
  g_free(self->values);
  g_free(self);
}

static gboolean refuse(const char *what, GError **error) {
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_UNSUPPORTED, "it %s, which is not supported",
              what);
  return FALSE;
}

static gboolean read_type(const TdlOrt *ort, void *info, TdlType *type, GError **error) {
  int element;
  size_t rank;
  int64_t dims[TDL_MAX_RANK];
  if (info == NULL)
    return refuse("is a sequence or a map", error);
  if (!tdl_ort_check(ort, ort->GetTensorElementType(info, &element), error) ||
      !tdl_ort_check(ort, ort->GetDimensionsCount(info, &rank), error))
    return FALSE;
  if (rank > TDL_MAX_RANK)
    return refuse("has more than " G_STRINGIFY(TDL_MAX_RANK) " axes", error);
  if (!tdl_ort_check(ort, ort->GetDimensions(info, dims, rank), error))
    return FALSE;
  *type = (TdlType){.shape.rank = (int)rank};
  for (gsize axis = 0; axis < rank; axis++)
    type->shape.dims[axis] = (int)CLAMP(dims[axis], -1, G_MAXINT);
  while (type->dtype < TDL_N_DTYPES && elements[type->dtype] != element)
    type->dtype++;
  return type->dtype < TDL_N_DTYPES ||
         refuse("holds text, or a rare type of number such as float64", error);
}

gboolean tdl_ort_session_expects(const TdlOrtSession *self, gboolean of_output, guint index,
                                 TdlShape *shape, GError **error) {
  const TdlOrt *ort = self->ort;
  void *declared, *info;
  TdlType type = {0};
  if (!tdl_ort_check(ort,
                     (of_output ? ort->SessionGetOutputTypeInfo
                                : ort->SessionGetInputTypeInfo)(self->session, index, &declared),
                     error))
    return FALSE;
  const gboolean read = tdl_ort_check(ort, ort->CastTypeInfoToTensorInfo(declared, &info), error) &&
                        read_type(ort, info, &type, error);
  ort->ReleaseTypeInfo(declared);
  *shape = type.shape;
  return read;
}

static gboolean wrap_input(const TdlOrt *ort, const TdlTensor *input, void **value,
                           GError **error) {
  const TdlType *type = &input->type;
  int64_t dims[TDL_MAX_RANK];
  for (int axis = 0; axis < type->shape.rank; axis++)
    dims[axis] = type->shape.dims[axis];
  return tdl_ort_check(
      ort,
      ort->CreateTensorWithDataAsOrtValue(ort->host_memory, input->data, tdl_type_bytes(type), dims,
                                          type->shape.rank, elements[type->dtype], value),
      error);
}

static gboolean read_output(const TdlOrt *ort, void *value, TdlTensor *output, GError **error) {
  void *info;
  if (!tdl_ort_check(ort, ort->GetTensorTypeAndShape(value, &info), error))
    return FALSE;
  const gboolean read = read_type(ort, info, &output->type, error);
  ort->ReleaseTensorTypeAndShapeInfo(info);
  return read && tdl_type_check(&output->type, error) &&
         tdl_ort_check(ort, ort->GetTensorMutableData(value, &output->data), error);
}

gboolean tdl_ort_session_run(TdlOrtSession *self, const TdlTensor *inputs, const TdlOrtLimit *limit,
                             GError **error) {
  const TdlOrt *ort = self->ort;
  const guint n_inputs = self->graph->inputs->len;
  g_autofree void **wrapped = g_new0(void *, n_inputs);
  release_values(ort, self->values, self->n_outputs);
  gboolean ok = TRUE;
  for (guint i = 0; i < n_inputs && ok; i++)
    ok = wrap_input(ort, &inputs[i], &wrapped[i], error);
  void *options = tdl_ort_watchdog_begin(self->watchdog, limit);
  ok = ok && tdl_ort_check(ort,
                           ort->Run(self->session, options, self->input_names, wrapped, n_inputs,
                                    self->output_names, self->n_outputs, self->values),
                           error);
  tdl_ort_watchdog_end(self->watchdog);
  release_values(ort, wrapped, n_inputs);
  for (guint i = 0; i < self->n_outputs && ok; i++) {
    ok = read_output(ort, self->values[i], &self->outputs[i], error);
    if (!ok)
      g_prefix_error(error, "output '%s': ", self->output_names[i]);
  }
  return ok;
}
