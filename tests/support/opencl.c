#include "support/opencl.h"

#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "compile/plan.h"
#include "support/data.h"
#include "support/runner.h"

static TdlBackend forced;
static const char *forced_kernels, *forced_features;

/* By name, so that this file links in a build without it. */
static const TdlBackend *find_kind(const char *kind) {
  const TdlBackend *backend;
  for (guint i = 0; (backend = tdl_backend_at(i)) != NULL && strcmp(backend->kind, kind) != 0;)
    i++;
  return backend;
}

static const TdlBackend *find_opencl(void) {
  return find_kind("opencl");
}

gboolean test_need_opencl(void) {
  g_autoptr(GArray) devices = g_array_new(FALSE, FALSE, sizeof(TdlDevice));
  g_autoptr(GError) error = NULL;
  if (!find_opencl()->list_devices(devices, &error))
    g_test_skip(error->message);
  for (guint i = 0; i < devices->len; i++)
    g_free(g_array_index(devices, TdlDevice, i).description);
  return error == NULL;
}

char *test_oclgrind_report(void) {
  g_autofree char *report = NULL;
  if (g_getenv("OCLGRIND_LOG") != NULL)
    g_assert_true(g_file_get_contents(g_getenv("OCLGRIND_LOG"), &report, NULL, NULL));
  return report != NULL && report[0] != '\0' ? g_steal_pointer(&report) : NULL;
}

static TdlProgram *compile(TdlGraph *graph, const TdlCompileOptions *options, GError **error) {
  g_autoptr(GHashTable) settings = g_hash_table_new(g_str_hash, g_str_equal);
  g_hash_table_insert(settings, "opencl-kernels", (gpointer)forced_kernels);
  g_hash_table_insert(settings, "opencl-features", (gpointer)forced_features);
  g_hash_table_insert(settings, "opencl-cache", "off");
  TdlCompileOptions own = *options;
  own.settings = settings;
  return find_opencl()->compile(graph, &own, error);
}

static TdlExecutable *load_and_verify(const TdlProgram *program, const TdlDevice *const *devices,
                                      GError **error) {
  TdlExecutable *executable = find_opencl()->load(program, devices, error);
  if (executable != NULL && find_opencl()->verify(executable, NULL, error) != TDL_VERDICT_RIGHT)
    g_clear_pointer(&executable, find_opencl()->unload);
  return executable;
}

const TdlBackend *test_opencl_with_kernels(const char *kernels) {
  return test_opencl_with_features(kernels, "auto");
}

const TdlBackend *test_opencl_with_features(const char *kernels, const char *features) {
  forced_features = features;
  forced_kernels = kernels;
  forced = *find_opencl();
  forced.compile = compile;
  if (g_getenv("TIDLINFER_TEST_VERIFY") != NULL)
    forced.load = load_and_verify;
  return &forced;
}

static TdlTensor *tensor_from(TdlSource source, TdlTensor *const *inputs,
                              const GPtrArray *results) {
  return source.group == TDL_MODEL_INPUT
             ? inputs[source.index]
             : ((GPtrArray *)results->pdata[source.group])->pdata[source.index];
}

static void assert_plan_stays(const TdlPlan *plan, const TdlBackend *backend) {
  double own = 0, all = 0;
  for (guint g = 0; g < plan->groups->len; g++) {
    const TdlGroup *group = tdl_plan_group(plan, g);
    own += group->backend == backend ? (double)group->macs : 0;
    all += (double)group->macs;
  }
  const guint cuts = plan->groups->len - 1;
  g_test_message("%s has %.2f%% of the multiply-adds; cuts: %u", backend->kind, 100 * own / all,
                 cuts);
  g_assert_cmpfloat(own / all, >=, 0.99);
  g_assert_cmpuint(cuts, <=, 2);
}

void test_assert_stays_on_device(const TdlGraph *graph) {
  for (int alone = 0; alone < 2 && find_opencl() != NULL; alone++) {
    const TdlBackend *backend = find_kind(alone ? "opencl" : "gpu");
    const TdlPartitionOptions options = {tdl_backend_host(), &backend, 1, .insist = alone};
    g_autoptr(GError) error = NULL;
    g_autoptr(TdlPlan) plan = tdl_partition(graph, &options, &error);
    g_assert_no_error(error);
    assert_plan_stays(plan, backend);
  }
}

GPtrArray *test_run_partitioned(const TdlBackend *backend, const TdlGraph *graph,
                                TdlTensor *const *inputs) {
  g_autoptr(GError) error = NULL;
  const TdlPartitionOptions options = {&tdl_ref_backend, &backend, 1, .insist = TRUE};
  g_autoptr(TdlPlan) plan = tdl_partition(graph, &options, &error);
  g_assert_no_error(error);
  assert_plan_stays(plan, backend);
  g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  for (guint g = 0; g < plan->groups->len; g++) {
    const TdlGroup *group = tdl_plan_group(plan, g);
    g_autofree TdlTensor **tensors = g_new(TdlTensor *, group->sources->len);
    for (guint i = 0; i < group->sources->len; i++)
      tensors[i] = tensor_from(g_array_index(group->sources, TdlSource, i), inputs, results);
    g_ptr_array_add(results, test_run_graph(group->backend, group->graph, tensors, 1, &error));
    g_assert_no_error(error);
  }

  GPtrArray *outputs = g_ptr_array_new_with_free_func((GDestroyNotify)test_tensor_free);
  for (guint i = 0; i < plan->outputs->len; i++) {
    const TdlTensor *made =
        tensor_from(g_array_index(plan->outputs, TdlSource, i), inputs, results);
    TdlTensor *copy = test_tensor_new(&made->type);
    memcpy(copy->data, made->data, tdl_type_bytes(&made->type));
    g_ptr_array_add(outputs, copy);
  }
  return outputs;
}

char *test_use_new_cache(void) {
  char *folder = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
  g_setenv("XDG_CACHE_HOME", folder, TRUE);
  g_assert_cmpstr(g_get_user_cache_dir(), ==, folder);
  return folder;
}

void test_remove_folder(const char *path) {
  g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
  for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
    g_autofree char *inside = g_build_filename(path, name, NULL);
    if (g_remove(inside) != 0)
      test_remove_folder(inside);
  }
  g_rmdir(path);
}

char *test_xrt_new(const char *folder, const char *release, const char *opencl) {
  char *root = g_dir_make_tmp("tidlinfer-XXXXXX", NULL);
  g_autofree char *libraries = g_build_filename(root, folder, NULL);
  g_autofree char *link = g_build_filename(libraries, "libxrt_core.so.2", NULL);
  g_autofree char *core = g_strconcat(link, ".", release, NULL);
  g_autofree char *driver = g_build_filename(libraries, "libxilinxopencl.so.2", NULL);
  g_assert_true(g_mkdir_with_parents(libraries, 0700) == 0 &&
                g_file_set_contents(core, "", 0, NULL) && symlink(core, link) == 0);
  g_assert_true(opencl != NULL ? symlink(opencl, driver) == 0
                               : g_file_set_contents(driver, "", 0, NULL));
  return root;
}
