/* The page's port. libsoup would accept connections until the cameras had no descriptors left, so
 * they are accepted here. */
#pragma once

#include <libsoup/soup.h>

typedef struct Listener Listener;

/* `address` is [HOST:]PORT. Without a password, any host but a loopback one is wrong usage. */
Listener *listener_new(const char *address, gboolean has_password, GError **error);
void listener_free(Listener *self);
const char *listener_get_host(const Listener *self);
char *listener_get_url(const Listener *self);

/* Call these two on the server's thread. */
void listener_start(Listener *self, SoupServer *server);
void listener_stop(Listener *self);
