#include "web/access.h"

#include <string.h>

#define BASIC "Basic "

enum { MAX_GUESSES_A_MINUTE = 10, MAX_GUESSERS = 1024 };

struct Access {
  GHashTable *names;   /* In lower case. */
  char *digest;        /* The password's, or NULL. */
  GHashTable *guesses; /* From client to how many wrong passwords it gave. */
  gint64 forget_time;  /* When they are forgotten. */
};

static void add_name(Access *self, const char *name) {
  g_hash_table_add(self->names, g_strstrip(g_ascii_strdown(name, -1)));
}

Access *access_new(const char *host, const char *names, const char *password) {
  Access *self = g_new0(Access, 1);
  self->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  self->guesses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  self->digest = password ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, password, -1) : NULL;
  add_name(self, "localhost");
  add_name(self, host);
  g_auto(GStrv) listed = g_strsplit(names ? names : "", ",", -1);
  for (char **name = listed; *name; name++)
    add_name(self, *name);
  /* Anybody on the network can answer for these, so they are safe only behind a password. */
  if (password) {
    g_autofree char *local = g_strconcat(g_get_host_name(), ".local", NULL);
    add_name(self, g_get_host_name());
    add_name(self, local);
  }
  g_hash_table_remove(self->names, "");
  return self;
}

void access_free(Access *self) {
  g_hash_table_unref(self->names);
  g_hash_table_unref(self->guesses);
  g_free(self->digest);
  g_free(self);
}

/* A site can point a name of its own at this machine, and the browser then takes the page for that
 * site's. It cannot do so with an address. */
static gboolean knows_host(const Access *self, const char *header) {
  const gsize bracket = header[0] == '[';
  const char *end = header + strcspn(header, bracket ? "]" : ":");
  if (bracket && !*end)
    return FALSE;
  const char *port = end + bracket;
  if (*port && (*port != ':' || port[1 + strspn(port + 1, G_CSET_DIGITS)]))
    return FALSE;
  g_autofree char *name = g_ascii_strdown(header + bracket, end - header - (gssize)bracket);
  return g_hostname_is_ip_address(name) || g_hash_table_contains(self->names, name);
}

/* The scheme may be that of a proxy. */
static gboolean is_own_origin(const char *origin, const char *host) {
  return (g_str_has_prefix(origin, "http://") || g_str_has_prefix(origin, "https://")) &&
         g_ascii_strcasecmp(strstr(origin, "://") + strlen("://"), host) == 0;
}

static gboolean is_from_other_site(const Credentials *request) {
  if (request->origin && !is_own_origin(request->origin, request->host))
    return TRUE;
  return !request->is_page && request->fetch_site &&
         !g_strv_contains((const char *[]){"same-origin", "none", NULL}, request->fetch_site);
}

/* Any user name will do. Digests are compared, so the time taken tells nothing of the password. */
static gboolean has_password(const Access *self, const char *authorization) {
  if (g_ascii_strncasecmp(authorization, BASIC, strlen(BASIC)) != 0)
    return FALSE;
  gsize size = 0;
  g_autofree guchar *login = g_base64_decode(authorization + strlen(BASIC), &size);
  const guchar *colon = size ? memchr(login, ':', size) : NULL;
  if (!colon)
    return FALSE;
  g_autofree char *digest =
      g_compute_checksum_for_data(G_CHECKSUM_SHA256, colon + 1, size - (gsize)(colon + 1 - login));
  int difference = 0;
  for (gsize i = 0; digest[i]; i++)
    difference |= digest[i] ^ self->digest[i];
  return difference == 0;
}

static const char *check_password(Access *self, const Credentials *request, gint64 now,
                                  guint *status) {
  if (now >= self->forget_time) {
    g_hash_table_remove_all(self->guesses);
    self->forget_time = now + G_TIME_SPAN_MINUTE;
  }
  const guint guesses = GPOINTER_TO_UINT(g_hash_table_lookup(self->guesses, request->client));
  *status = 429;
  if (guesses >= MAX_GUESSES_A_MINUTE || g_hash_table_size(self->guesses) >= MAX_GUESSERS)
    return "There were too many wrong passwords. Wait for a minute.";
  if (request->authorization && has_password(self, request->authorization))
    return NULL;
  if (request->authorization)
    g_hash_table_insert(self->guesses, g_strdup(request->client), GUINT_TO_POINTER(guesses + 1));
  *status = 401;
  return "Give the password of web-password-file, with any user name.";
}

const char *access_check(Access *self, const Credentials *request, gint64 now, guint *status) {
  *status = 403;
  if (!request->host || !knows_host(self, request->host))
    return "The page is not served under this name. Use its IP address, or add it to web-names.";
  if (is_from_other_site(request))
    return "Other sites may not use this page.";
  return self->digest ? check_password(self, request, now, status) : NULL;
}
