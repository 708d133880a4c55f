#include "compat/board.h"

#include <string.h>
#include <tidlinfer/pool.h>

static GMutex lock; /* Guards what follows. */
static TdlCores cores;
static int cpus;
static guint taken_dsps;

/* Gives 0 if the variable is unset or empty. */
static gboolean read_number(const char *variable, guint64 *number, GError **error) {
  const char *value = g_getenv(variable);
  g_autofree char *text = g_strstrip(g_utf8_make_valid(value != NULL ? value : "", -1));
  *number = 0;
  if (*text == '\0' || g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, number, NULL))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "%s is \"%s\", which is not a whole decimal number from 0 to %d", variable, text,
              G_MAXINT);
  return FALSE;
}

static GVariant *find_kind(GVariant *kinds, const char *wanted) {
  for (gsize i = 0; i < g_variant_n_children(kinds); i++) {
    g_autoptr(GVariant) kind = g_variant_get_child_value(kinds, i);
    const char *name;
    if (g_variant_lookup(kind, "kind", "&s", &name) && strcmp(name, wanted) == 0)
      return g_steal_pointer(&kind);
  }
  g_assert_not_reached();
}

static int count_devices(GVariant *kinds, const char *name) {
  g_autoptr(GVariant) kind = find_kind(kinds, name);
  g_autoptr(GVariant) devices = g_variant_lookup_value(kind, "devices", NULL);
  return (int)g_variant_n_children(devices);
}

static void say_why_the_cpu_runs(GVariant *kinds) {
  g_autoptr(GVariant) dsp = find_kind(kinds, "dsp");
  const char *reason = "there is no DSP";
  g_variant_lookup(dsp, "reason", "&s", &reason);
  g_message("TIDL subgraphs run on the CPU, because %s", reason);
}

static void count_cores(int subgraphs) {
  if (cores.subgraphs > 0)
    return;
  g_autoptr(GVariant) kinds = tidlinfer_list_devices();
  const int eves = count_devices(kinds, "eve"), dsps = count_devices(kinds, "dsp");
  cores = (TdlCores){MIN(eves, TDL_MAX_CORES), MIN(dsps, TDL_MAX_CORES), subgraphs};
  cpus = count_devices(kinds, "cpu");
  if (eves + dsps == 0)
    say_why_the_cpu_runs(kinds);

  guint64 most;
  g_autoptr(GError) error = NULL;
  if (!read_number("TIDL_SUBGRAPH_NUM_EVES", &most, &error))
    g_warning("%s, so it is ignored", error->message);
  else if (most > 0)
    cores.eves = MIN(cores.eves, (int)most);
}

int tdl_board_preferred_batch(int subgraphs) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  count_cores(subgraphs);
  const int each = tdl_cores_per_subgraph(&cores);
  return each > 0 ? each : cpus;
}

TdlCoreShare tdl_board_take(int subgraphs, int subgraph, gboolean splits) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  count_cores(subgraphs);
  const TdlCoreShare share = tdl_cores_share(&cores, subgraph, splits, taken_dsps);
  taken_dsps |= share.dsps;
  return share;
}

void tdl_board_give_back(TdlCoreShare share) {
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  taken_dsps &= ~share.dsps;
}

static void add_setting(GString *settings, const char *kind, const char *name, guint64 value) {
  if (value > 0)
    g_string_append_printf(settings, "%s%s-%s=%u", settings->len > 0 ? "," : "", kind, name,
                           (guint)value);
}

static gboolean add_heap_settings(GString *settings, const char *kind, GError **error) {
  g_autofree char *suffix = g_ascii_strup(kind, -1);
  g_autofree char *params = g_strconcat("TIDL_PARAM_HEAP_SIZE_", suffix, NULL);
  g_autofree char *network = g_strconcat("TIDL_NETWORK_HEAP_SIZE_", suffix, NULL);
  g_autofree char *reuse = g_strconcat("TIDL_EXTMEM_ALLOC_OPT_", suffix, NULL);
  guint64 param_bytes, network_bytes;
  if (!read_number(params, &param_bytes, error) || !read_number(network, &network_bytes, error))
    return FALSE;
  add_setting(settings, kind, "param-heap", param_bytes);
  add_setting(settings, kind, "network-heap", network_bytes);
  const char *level = g_getenv(reuse);
  add_setting(settings, kind, "memory-reuse", level != NULL && *level == '2' ? 2 : 0);
  return TRUE;
}

TidlInferOptions *tdl_board_options(TdlCoreShare share, GError **error) {
  g_autoptr(TidlInferOptions) options = tidlinfer_options_new();
  g_autofree char *devices = tdl_core_share_to_string(share);
  g_autoptr(GString) settings = g_string_new(NULL);
  if ((share.eves != 0 && !add_heap_settings(settings, "eve", error)) ||
      (share.dsps != 0 && !add_heap_settings(settings, "dsp", error)) ||
      !tidlinfer_options_set(options, "device", devices, error) ||
      !tidlinfer_options_set(options, "device-options", settings->len > 0 ? settings->str : NULL,
                             error))
    return NULL;
  return g_steal_pointer(&options);
}
