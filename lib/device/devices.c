#include "device/devices.h"

#include <string.h>
#include <tidlinfer/pool.h>

#include "backend/backends.h"
#include "base/report.h"
#include "device/discovery.h"

/* The kinds that the `device` option knows, whether or not this build has them. */
static const char *const known_kinds[] = {"cpu", "eve", "dsp", "fpga", "gpu", "opencl", "ort"};
#define NOT_BUILT "this build has no back end for it"

char *tdl_device_name(const TdlDevice *device) {
  return g_strdup_printf("%s.%d", device->backend->kind, device->index);
}

const TdlDevice *tdl_devices_nth(const TdlBackend *backend, guint n, GError **error) {
  const GArray *devices = tdl_discover(backend, G_MAXINT64, error);
  return devices ? &g_array_index(devices, TdlDevice, n % devices->len) : NULL;
}

static const TdlBackend *find_backend(const char *kind) {
  const TdlBackend *backend;
  for (guint i = 0; (backend = tdl_backend_at(i)) != NULL; i++)
    if (strcmp(backend->kind, kind) == 0)
      break;
  return backend;
}

static void free_choice(gpointer data) {
  TdlDeviceChoice *choice = data;
  g_ptr_array_unref(choice->devices);
  g_ptr_array_unref(choice->named);
  g_free(choice);
}

/* Returns the choice of the device's back end. */
static TdlDeviceChoice *choose(GPtrArray *choices, const TdlDevice *device) {
  TdlDeviceChoice *choice = NULL;
  for (guint i = 0; i < choices->len; i++)
    if (((TdlDeviceChoice *)choices->pdata[i])->backend == device->backend)
      choice = choices->pdata[i];
  if (choice == NULL) {
    choice = g_new(TdlDeviceChoice, 1);
    *choice = (TdlDeviceChoice){device->backend, g_ptr_array_new(), g_ptr_array_new(), TRUE};
    g_ptr_array_add(choices, choice);
  }
  if (!g_ptr_array_find(choice->devices, device, NULL))
    g_ptr_array_add(choice->devices, (gpointer)device);
  return choice;
}

static gboolean is_among(const TdlBackend *backend, TdlKinds kinds) {
  return kinds == TDL_KINDS_ALL ||
         (backend->joins_late != NULL && backend->joins_late()) == (kinds == TDL_KINDS_LATE);
}

static gboolean is_automatic(const TdlBackend *backend) {
  return backend->worth_listing == NULL || backend->worth_listing();
}

static void choose_automatic(GPtrArray *choices, TdlKinds kinds, gint64 timeout) {
  const TdlBackend *backend;
  for (guint b = 0; (backend = tdl_backend_at(b)) != NULL; b++) {
    const GArray *devices = is_among(backend, kinds) && is_automatic(backend)
                                ? tdl_discover(backend, timeout, NULL)
                                : NULL;
    for (guint i = 0; devices != NULL && i < devices->len; i++)
      if (g_array_index(devices, TdlDevice, i).automatic)
        choose(choices, &g_array_index(devices, TdlDevice, i));
  }
}

static gboolean refuse_kind(const char *kind, GError **error) {
  g_autoptr(GString) kinds = g_string_new("auto");
  for (guint i = 0; tdl_backend_at(i) != NULL; i++)
    g_string_append_printf(kinds, ", %s", tdl_backend_at(i)->kind);
  gboolean known = FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS(known_kinds); i++)
    known |= strcmp(kind, known_kinds[i]) == 0;
  g_set_error(error, TIDLINFER_ERROR, known ? TIDLINFER_ERROR_DEVICE : TIDLINFER_ERROR_SETTING,
              "%s; choose from %s", known ? NOT_BUILT : "there is no such kind of device",
              kinds->str);
  return FALSE;
}

/* "1" or "0-3". */
static gboolean parse_range(const char *text, guint64 *first, guint64 *last, GError **error) {
  g_auto(GStrv) ends = g_strsplit(text, "-", 2);
  if (ends[0] != NULL && g_ascii_string_to_unsigned(ends[0], 10, 0, G_MAXINT, first, NULL) &&
      g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, *first, G_MAXINT, last, NULL))
    return TRUE;
  g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
              "after the dot, write a number or a rising range, as in cpu.0 or cpu.0-1");
  return FALSE;
}

/* "cpu", "cpu.1" or "cpu.0-3", in lower case. A kind that has no device is `absent`. */
static gboolean choose_item(GPtrArray *choices, const char *item, TdlKinds kinds, gint64 timeout,
                            GError **absent, GError **error) {
  const char *dot = strchr(item, '.');
  g_autofree char *kind = g_strndup(item, strcspn(item, "."));
  const TdlBackend *backend = find_backend(kind);
  if (backend == NULL)
    return refuse_kind(kind, error);
  guint64 first = 0, last = 0;
  if (dot != NULL && !parse_range(dot + 1, &first, &last, error))
    return FALSE;
  const GArray *devices = is_among(backend, kinds) ? tdl_discover(backend, timeout, absent) : NULL;
  if (devices == NULL)
    return TRUE;
  if (last >= devices->len) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_DEVICE,
                "the last one here is %s.%u; `tidlinfer devices` lists them", kind,
                devices->len - 1);
    return FALSE;
  }
  for (guint64 i = first; i <= (dot ? last : devices->len - 1); i++) {
    const TdlDevice *device = &g_array_index(devices, TdlDevice, i);
    TdlDeviceChoice *choice = choose(choices, device);
    choice->automatic = FALSE;
    if (dot != NULL)
      g_ptr_array_add(choice->named, (gpointer)device);
  }
  return TRUE;
}

gboolean tdl_devices_join_late(const char *option) {
  g_autofree char *lower = g_ascii_strdown(option ? option : "auto", -1);
  g_auto(GStrv) items = g_strsplit(lower, ",", -1);
  gboolean has_host = FALSE, has_late = FALSE;
  for (char **item = items; *item != NULL; item++) {
    const char *kind = g_strdelimit(g_strstrip(*item), ".", '\0');
    const TdlBackend *backend;
    for (guint i = 0; (backend = tdl_backend_at(i)) != NULL; i++) {
      const gboolean is_late = is_among(backend, TDL_KINDS_LATE);
      if ((backend->is_host || is_late) &&
          (strcmp(kind, "auto") == 0 ? is_automatic(backend) : strcmp(kind, backend->kind) == 0))
        *(is_late ? &has_late : &has_host) = TRUE;
    }
  }
  return has_host && has_late;
}

GPtrArray *tdl_devices_choose(const char *option, TdlKinds kinds, gint64 timeout,
                              GPtrArray *left_out, GError **error) {
  g_autoptr(GPtrArray) choices = g_ptr_array_new_with_free_func(free_choice);
  g_autofree char *text = g_utf8_make_valid(option ? option : "auto", -1);
  g_autofree char *lower = g_ascii_strdown(text, -1);
  g_auto(GStrv) items = g_strsplit(lower, ",", -1);
  for (char **item = items; *item != NULL; item++) {
    GError *absent = NULL;
    if (strcmp(g_strstrip(*item), "auto") == 0) {
      choose_automatic(choices, kinds, timeout);
    } else if (**item != '\0' && !choose_item(choices, *item, kinds, timeout, &absent, error)) {
      g_prefix_error(error, "cannot use device \"%s\": ", *item);
      return NULL;
    } else if (absent != NULL) {
      g_prefix_error(&absent, "cannot use device \"%s\": ", *item);
      g_ptr_array_add(left_out, absent);
    }
  }
  if (choices->len > 0 || kinds == TDL_KINDS_LATE)
    return g_steal_pointer(&choices);
  if (left_out->len > 0)
    g_propagate_error(error, g_error_copy(left_out->pdata[0]));
  else
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_SETTING,
                "device \"%s\" gives no device; name one, such as cpu", text);
  return NULL;
}

const TdlDeviceChoice *tdl_devices_find(const GPtrArray *choices, const char *kind) {
  for (guint i = 0; i < choices->len; i++)
    if (strcmp(((TdlDeviceChoice *)choices->pdata[i])->backend->kind, kind) == 0)
      return choices->pdata[i];
  return NULL;
}

const TdlDeviceChoice *tdl_devices_add_host(GPtrArray *choices) {
  choose_item(choices, tdl_backend_host()->kind, TDL_KINDS_ALL, 0, NULL, NULL);
  return choices->pdata[choices->len - 1];
}

static GVariant *report_kind(const char *kind, const GArray *devices, const char *reason) {
  GVariantBuilder list = G_VARIANT_BUILDER_INIT((const GVariantType *)"aa{sv}");
  for (guint i = 0; devices != NULL && i < devices->len; i++) {
    const TdlDevice *device = &g_array_index(devices, TdlDevice, i);
    g_autofree char *name = tdl_device_name(device);
    g_variant_builder_add_value(&list,
                                TDL_REPORT({"name", tdl_report_text(name)},
                                           {"description", tdl_report_text(device->description)},
                                           {"auto", g_variant_new_boolean(device->automatic)}));
  }
  return TDL_REPORT({"kind", tdl_report_text(kind)}, {"devices", g_variant_builder_end(&list)},
                    {"reason", reason ? tdl_report_text(reason) : NULL});
}

GVariant *tidlinfer_list_devices(void) {
  GVariantBuilder kinds = G_VARIANT_BUILDER_INIT((const GVariantType *)"aa{sv}");
  const TdlBackend *backend;
  for (guint i = 0; (backend = tdl_backend_at(i)) != NULL; i++) {
    g_autoptr(GError) error = NULL;
    const GArray *devices = tdl_discover(backend, G_MAXINT64, &error);
    g_variant_builder_add_value(&kinds,
                                report_kind(backend->kind, devices, error ? error->message : NULL));
  }
  for (gsize i = 0; i < G_N_ELEMENTS(known_kinds); i++)
    if (find_backend(known_kinds[i]) == NULL)
      g_variant_builder_add_value(&kinds, report_kind(known_kinds[i], NULL, NOT_BUILT));
  return g_variant_ref_sink(g_variant_builder_end(&kinds));
}
