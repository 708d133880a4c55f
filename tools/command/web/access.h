/* Decides who is answered. It keeps out other sites that are open in the viewer's browser and, with
 * a password, everybody who lacks that. */
#pragma once

#include <glib.h>

typedef struct Access Access;

/* Each header may be NULL, and hold any bytes. */
typedef struct {
  const char *client; /* Its IP address. */
  gboolean is_page;   /* It reads the page itself, to which other sites may link. */
  const char *host, *origin, *fetch_site, *authorization;
} Credentials;

/* The page is answered under any IP address, localhost, `host` and the comma list `names`, and with
 * a password under this machine's name too. `names` and `password` may be NULL. */
Access *access_new(const char *host, const char *names, const char *password);
void access_free(Access *self);

/* Returns NULL, or why the request is refused, with the HTTP status. `now` is in microseconds. */
const char *access_check(Access *self, const Credentials *request, gint64 now, guint *status);
