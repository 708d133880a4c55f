#include "web/routes.h"

#include "web/history.h"
#include "web/metrics.h"
#include "web/request.h"

#include <string.h>

#define PAGE_RESOURCES "/org/tidlinfer/page"
#define PLAIN_TEXT "text/plain; charset=utf-8"

enum { MAX_BODY_BYTES = 256 << 10, MAX_HOURS = 32 * 24 };

static const char *const common_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Frame-Options", "DENY"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

typedef struct {
  Site *site;
  SoupServerMessage *message;
  GHashTable *query; /* Or NULL. */
  gint64 numbers[2]; /* Those in the path. */
  Camera *camera;    /* The first number's. */
  int detail;        /* The route's. */
} Request;

/* Answers */

static const char *get_header(SoupServerMessage *message, const char *name) {
  return soup_message_headers_get_list(soup_server_message_get_request_headers(message), name);
}

static void set_header(SoupServerMessage *message, const char *name, const char *value) {
  soup_message_headers_replace(soup_server_message_get_response_headers(message), name, value);
}

static void send_bytes(SoupServerMessage *message, guint status, const char *type, GBytes *bytes) {
  soup_server_message_set_status(message, status, NULL);
  set_header(message, "Content-Type", type);
  if (g_bytes_get_size(bytes) > 0)
    soup_message_body_append_bytes(soup_server_message_get_response_body(message), bytes);
}

static void send_text(SoupServerMessage *message, guint status, const char *type,
                      const char *text) {
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  g_autoptr(GBytes) bytes = g_bytes_new(valid, strlen(valid));
  send_bytes(message, status, type, bytes);
}

static void send_message(SoupServerMessage *message, guint status, const char *words) {
  g_autofree char *text = without_passwords(words);
  send_text(message, status, PLAIN_TEXT, text);
}

/* Takes `object`. If that is NULL, the error is sent. */
static void send_json(const Request *request, JsonObject *object, const GError *error) {
  if (!object) {
    send_message(request->message, SOUP_STATUS_SERVICE_UNAVAILABLE, error->message);
    return;
  }
  g_autoptr(JsonNode) node = json_node_new(JSON_NODE_OBJECT);
  json_node_take_object(node, object);
  g_autofree char *text = json_to_string(node, FALSE);
  send_text(request->message, SOUP_STATUS_OK, "application/json", text);
}

/* Handlers */

/* -1 if it is missing, or no such number. */
static gint64 get_parameter(const Request *request, const char *name, gint64 most) {
  const char *text = request->query ? g_hash_table_lookup(request->query, name) : NULL;
  gint64 number = -1;
  return text && g_ascii_string_to_signed(text, 10, 0, most, &number, NULL) ? number : -1;
}

static JsonObject *describe_site(const Site *site) {
  JsonArray *cameras = json_array_new();
  for (guint i = 0; i < site->cameras->len; i++)
    json_array_add_object_element(cameras, camera_describe(site->cameras->pdata[i]));
  JsonObject *state = json_object_new();
  json_object_set_string_member(state, "version", TDL_VERSION);
  json_object_set_double_member(state, "started", (double)site->start_time / G_USEC_PER_SEC);
  json_object_set_double_member(state, "now", (double)g_get_real_time() / G_USEC_PER_SEC);
  json_object_set_array_member(state, "cameras", cameras);
  return state;
}

static void get_state(const Request *request) {
  send_json(request, describe_site(request->site), NULL);
}

static void get_metrics(const Request *request) {
  g_autoptr(JsonObject) state = describe_site(request->site);
  g_autofree char *text = metrics_write(state);
  send_text(request->message, SOUP_STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", text);
}

/* It never waits for a frame, so that a few connections serve any number of cameras. */
static void get_picture(const Request *request) {
  g_autoptr(GError) error = NULL;
  gint64 number = get_parameter(request, "after", G_MAXINT64);
  g_autoptr(GBytes) jpeg = picture_get(
      request->camera->picture, (int)get_parameter(request, "width", G_MAXINT), &number, &error);
  g_autofree char *tag = g_strdup_printf("%" G_GINT64_FORMAT, number);
  set_header(request->message, "Picture-Number", tag);
  if (jpeg)
    send_bytes(request->message, SOUP_STATUS_OK, "image/jpeg", jpeg);
  else if (error)
    send_message(request->message, SOUP_STATUS_INTERNAL_SERVER_ERROR, error->message);
  else
    soup_server_message_set_status(request->message, SOUP_STATUS_NO_CONTENT, NULL);
}

static void put_shapes(const Request *request) {
  const SoupMessageBody *body = soup_server_message_get_request_body(request->message);
  g_autofree char *text = request_read_line(body->data, (gsize)body->length);
  if (!text) {
    send_message(request->message, SOUP_STATUS_BAD_REQUEST, "shapes must be one line of text");
    return;
  }
  static const guint statuses[] = {[SHAPES_SAVED] = SOUP_STATUS_OK,
                                   [SHAPES_UNSAVED] = SOUP_STATUS_ACCEPTED,
                                   [SHAPES_MALFORMED] = SOUP_STATUS_BAD_REQUEST,
                                   [SHAPES_OUTDATED] = SOUP_STATUS_CONFLICT};
  g_autoptr(GError) error = NULL;
  const char *revision = request->query ? g_hash_table_lookup(request->query, "revision") : NULL;
  const ShapesOutcome outcome =
      shapes_change(request->camera->shapes, request->detail, revision, text, &error);
  g_autofree char *current = shapes_get_revision(request->camera->shapes, request->detail);
  set_header(request->message, "Revision", current);
  send_message(request->message, statuses[outcome], error ? error->message : "");
}

static GPtrArray *list_cameras(const Request *request) {
  if (!request->camera)
    return g_ptr_array_ref(request->site->cameras);
  GPtrArray *one = g_ptr_array_new();
  g_ptr_array_add(one, request->camera);
  return one;
}

static void get_counts(const Request *request) {
  const gint64 from = get_parameter(request, "from", G_MAXUINT32);
  const gint64 hours = get_parameter(request, "hours", MAX_HOURS);
  if (from < 0 || hours < 0) {
    send_message(request->message, SOUP_STATUS_BAD_REQUEST,
                 "counts need from, in seconds since 1970, and hours, of up to 32 days");
    return;
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) cameras = list_cameras(request);
  JsonObject *counts = history_count(cameras, from, hours, &error);
  send_json(request, counts, error);
}

static void get_events(const Request *request) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) cameras = list_cameras(request);
  JsonObject *events = history_list(cameras, &error);
  send_json(request, events, error);
}

static void get_capture(const Request *request) {
  SoupServerMessage *message = request->message;
  const char *type = request->detail == CAPTURE_CLIP ? "video/mp4" : "image/jpeg";
  g_autoptr(GBytes) file = history_read(request->camera, request->numbers[1], request->detail);
  if (!file) {
    send_message(message, SOUP_STATUS_NOT_FOUND, "there is no such file; it may have expired");
    return;
  }
  gsize size = g_bytes_get_size(file), start = 0, length = size;
  const gboolean is_part = request_read_range(get_header(message, "Range"), size, &start, &length);
  g_autoptr(GBytes) part = g_bytes_new_from_bytes(file, start, length);
  set_header(message, "Accept-Ranges", "bytes");
  if (is_part)
    soup_message_headers_set_content_range(soup_server_message_get_response_headers(message),
                                           (goffset)start, (goffset)(start + length - 1),
                                           (goffset)size);
  send_bytes(message, is_part ? SOUP_STATUS_PARTIAL_CONTENT : SOUP_STATUS_OK, type, part);
}

static void get_file(SoupServerMessage *message, const char *path) {
  static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                         {".css", "text/css; charset=utf-8"},
                                         {".js", "text/javascript; charset=utf-8"},
                                         {".svg", "image/svg+xml"}};
  g_autofree char *name =
      g_strconcat(PAGE_RESOURCES, strcmp(path, "/") ? path : "/index.html", NULL);
  g_autoptr(GBytes) file =
      strrchr(path, '/') == path ? g_resources_lookup_data(name, 0, NULL) : NULL;
  for (gsize i = 0; file && i < G_N_ELEMENTS(types); i++) {
    if (g_str_has_suffix(name, types[i][0])) {
      send_bytes(message, SOUP_STATUS_OK, types[i][1], file);
      return;
    }
  }
  send_message(message, SOUP_STATUS_NOT_FOUND, "there is no such page");
}

/* Routing */

static const struct {
  const char *method, *pattern;
  void (*handle)(const Request *request);
  int detail;
} routes[] = {
    {"GET", "/metrics", get_metrics},
    {"GET", "/api/state", get_state},
    {"GET", "/api/counts", get_counts},
    {"GET", "/api/events", get_events},
    {"GET", "/api/cameras/#/counts", get_counts},
    {"GET", "/api/cameras/#/events", get_events},
    {"GET", "/api/cameras/#/picture", get_picture},
    {"GET", "/api/cameras/#/captures/#.jpg", get_capture, CAPTURE_SNAPSHOT},
    {"GET", "/api/cameras/#/captures/#.mp4", get_capture, CAPTURE_CLIP},
    {"PUT", "/api/cameras/#/zones", put_shapes, SHAPES_ZONES},
    {"PUT", "/api/cameras/#/lines", put_shapes, SHAPES_LINES},
    {"PUT", "/api/cameras/#/ignore", put_shapes, SHAPES_IGNORE},
};

static void route(Site *site, SoupServerMessage *message, const char *path, GHashTable *query) {
  const char *method = soup_server_message_get_method(message);
  method = method == SOUP_METHOD_HEAD ? SOUP_METHOD_GET : method;
  for (gsize i = 0; i < G_N_ELEMENTS(routes); i++) {
    Request request = {site, message, query, {-1, -1}, NULL, routes[i].detail};
    if (strcmp(method, routes[i].method) != 0 ||
        !request_match_path(path, routes[i].pattern, request.numbers) ||
        request.numbers[0] >= site->cameras->len)
      continue;
    request.camera = request.numbers[0] < 0 ? NULL : site->cameras->pdata[request.numbers[0]];
    routes[i].handle(&request);
    return;
  }
  if (method == SOUP_METHOD_GET)
    get_file(message, path);
  else
    send_message(message, SOUP_STATUS_NOT_FOUND, "there is no such page");
}

static const char *check(Site *site, SoupServerMessage *message, const char *path, guint *status) {
  const char *client = soup_server_message_get_remote_host(message);
  const Credentials credentials = {
      .client = client ? client : "",
      .is_page = strcmp(path, "/") == 0,
      .host = get_header(message, "Host"),
      .origin = get_header(message, "Origin"),
      .fetch_site = get_header(message, "Sec-Fetch-Site"),
      .authorization = get_header(message, "Authorization"),
  };
  return access_check(site->access, &credentials, g_get_monotonic_time(), status);
}

static void on_request(SoupServer *server, SoupServerMessage *message, const char *path,
                       GHashTable *query, gpointer site) {
  guint status;
  const char *refusal = check(site, message, path, &status);
  if (!refusal)
    route(site, message, path, query);
  else
    send_text(message, status, PLAIN_TEXT, refusal);
  if (refusal && status == SOUP_STATUS_UNAUTHORIZED)
    set_header(message, "WWW-Authenticate", "Basic realm=\"tidlinfer\", charset=\"UTF-8\"");
  /* libsoup would serve any number of ranges, each from a copy. */
  soup_message_headers_remove(soup_server_message_get_request_headers(message), "Range");
}

/* This comes before the body, all of which libsoup would keep. */
static void on_headers(SoupServerMessage *message) {
  for (gsize i = 0; i < G_N_ELEMENTS(common_headers); i++)
    set_header(message, common_headers[i][0], common_headers[i][1]);
  SoupMessageHeaders *headers = soup_server_message_get_request_headers(message);
  const goffset length = soup_message_headers_get_content_length(headers);
  if (!get_header(message, "Transfer-Encoding") && length >= 0 && length <= MAX_BODY_BYTES)
    return;
  soup_message_body_set_accumulate(soup_server_message_get_request_body(message), FALSE);
  send_message(message, SOUP_STATUS_REQUEST_ENTITY_TOO_LARGE,
               "a request must state its length, of up to 256 KiB");
}

static void on_started(SoupServer *server, SoupServerMessage *message) {
  g_signal_connect(message, "got-headers", G_CALLBACK(on_headers), NULL);
}

void routes_add(SoupServer *server, Site *site) {
  g_signal_connect(server, "request-started", G_CALLBACK(on_started), NULL);
  soup_server_add_handler(server, NULL, on_request, site, NULL);
}
