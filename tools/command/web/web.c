#include "web/web.h"

#include "console.h"
#include "web/history.h"
#include "web/listener.h"
#include "web/routes.h"

struct Web {
  Site site;
  Listener *listener;
  GMainContext *context;
  GThread *thread;
  int must_stop; /* Atomic. */
};

static gpointer serve(gpointer data) {
  Web *web = data;
  g_main_context_push_thread_default(web->context);
  SoupServer *server = soup_server_new(NULL, NULL);
  routes_add(server, &web->site);
  listener_start(web->listener, server);
  while (!g_atomic_int_get(&web->must_stop))
    g_main_context_iteration(web->context, TRUE);
  listener_stop(web->listener);
  soup_server_disconnect(server);
  g_object_unref(server);
  g_main_context_pop_thread_default(web->context);
  return NULL;
}

static gboolean add_cameras(Web *web, const RunConfig *config, GError **error) {
  g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; i < config->inputs->len; i++) {
    const Input *input = config->inputs->pdata[i];
    if (input->kind == INPUT_PHOTO)
      continue;
    Camera *camera = camera_new(config, input);
    g_ptr_array_add(web->site.cameras, camera);
    if (!g_hash_table_add(names, camera->name))
      return usage_error(error, "--web needs a NAME for each input, since two are called %s",
                         camera->name);
    if (input->options->blur && !history_hide_old_captures(camera, error))
      return FALSE;
  }
  return web->site.cameras->len > 0 ||
         usage_error(error, "--web shows cameras and videos, and the inputs are all photos");
}

static char *read_password(const char *path, GError **error) {
  g_autofree char *password = password_read(path, error);
  if (password && !*password) {
    usage_error(error, "the first line of %s must be the page's password, and is empty", path);
    return NULL;
  }
  return g_steal_pointer(&password);
}

static gboolean open_port(Web *web, const Options *options, GError **error) {
  g_autofree char *password =
      options->web_password_file ? read_password(options->web_password_file, error) : NULL;
  if (options->web_password_file && !password)
    return FALSE;
  web->listener = listener_new(options->web, password != NULL, error);
  if (web->listener)
    web->site.access = access_new(listener_get_host(web->listener), options->web_names, password);
  return web->listener != NULL;
}

gboolean web_open(const RunConfig *config, Web **opened, GError **error) {
  const Options *options = config->options->pdata[0];
  *opened = NULL;
  if (!options->web)
    return TRUE;
  Web *web = g_new0(Web, 1);
  web->site.cameras = g_ptr_array_new_with_free_func((GDestroyNotify)camera_free);
  web->site.start_time = g_get_real_time();
  web->context = g_main_context_new();
  if (!add_cameras(web, config, error) || !open_port(web, options, error)) {
    web_close(web);
    return FALSE;
  }
  web->thread = g_thread_new("web", serve, web);
  g_autofree char *url = listener_get_url(web->listener);
  console_tell("the page is at %s", url);
  *opened = web;
  return TRUE;
}

static Camera *find_camera(const Web *web, const Input *input) {
  for (guint i = 0; web && i < web->site.cameras->len; i++) {
    Camera *camera = web->site.cameras->pdata[i];
    if (camera->input == input)
      return camera;
  }
  return NULL;
}

void web_attach(Web *web, const Input *input, GstElement *source, const Chain *chain) {
  Camera *camera = find_camera(web, input);
  if (camera)
    camera_attach(camera, source, chain);
}

void web_detach(Web *web, const Input *input, const GError *error) {
  Camera *camera = find_camera(web, input);
  if (camera)
    camera_detach(camera, error);
}

void web_close(Web *web) {
  if (!web)
    return;
  g_atomic_int_set(&web->must_stop, TRUE);
  g_main_context_wakeup(web->context);
  g_clear_pointer(&web->thread, g_thread_join);
  g_ptr_array_unref(web->site.cameras);
  g_main_context_unref(web->context);
  g_clear_pointer(&web->listener, listener_free);
  g_clear_pointer(&web->site.access, access_free);
  g_free(web);
}
