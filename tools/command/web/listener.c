#include "web/listener.h"

#include "arguments.h"
#include "run/descriptors.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

enum { BACKLOG = 128, PAUSE_MICROSECONDS = 100000 };

struct Listener {
  char *host; /* As typed, less brackets. */
  GSocket *socket;
  GSource *source;
  SoupServer *server;
  GQueue clients; /* Of GSocket, oldest first. */
};

static gboolean split_address(const char *address, char **host, guint64 *port, GError **error) {
  const char *colon = strrchr(address, ':');
  const gsize length = colon ? (gsize)(colon - address) : 0;
  const gsize bracket = length > 2 && address[0] == '[' && colon[-1] == ']';
  *host = colon ? g_strndup(address + bracket, length - 2 * bracket) : g_strdup("127.0.0.1");
  return (**host && (bracket || !strchr(*host, ':')) &&
          g_ascii_string_to_unsigned(colon ? colon + 1 : address, 10, 0, 65535, port, NULL)) ||
         usage_error(error, "--web takes [HOST:]PORT, such as 8080, 0.0.0.0:8080 or [::]:8080");
}

static GInetAddress *resolve(const char *host, GError **error) {
  if (g_hostname_is_ip_address(host))
    return g_inet_address_new_from_string(host);
  if (g_ascii_strcasecmp(host, "localhost") == 0)
    return g_inet_address_new_loopback(G_SOCKET_FAMILY_IPV4);
  g_autoptr(GResolver) resolver = g_resolver_get_default();
  GList *found = g_resolver_lookup_by_name(resolver, host, NULL, error);
  GInetAddress *first = found ? g_object_ref(found->data) : NULL;
  g_resolver_free_addresses(found);
  return first;
}

static gboolean open_socket(Listener *self, GInetAddress *host, guint16 port, GError **error) {
  g_autoptr(GSocketAddress) address = g_inet_socket_address_new(host, port);
  self->socket = g_socket_new(g_inet_address_get_family(host), G_SOCKET_TYPE_STREAM,
                              G_SOCKET_PROTOCOL_TCP, error);
  if (!self->socket)
    return FALSE;
  g_socket_set_blocking(self->socket, FALSE);
  g_socket_set_listen_backlog(self->socket, BACKLOG);
  return g_socket_bind(self->socket, address, TRUE, error) && g_socket_listen(self->socket, error);
}

static gboolean listen_at(Listener *self, const char *address, gboolean has_password,
                          GError **error) {
  guint64 port = 0;
  if (!split_address(address, &self->host, &port, error))
    return FALSE;
  g_autoptr(GInetAddress) host = resolve(self->host, error);
  if (host && !has_password && !g_inet_address_get_is_loopback(host))
    return usage_error(error, "other machines can reach %s, so --web needs --web-password-file",
                       self->host);
  if (host && open_socket(self, host, (guint16)port, error))
    return TRUE;
  g_prefix_error(error, "cannot serve the page at %s; choose another [HOST:]PORT: ", address);
  return FALSE;
}

Listener *listener_new(const char *address, gboolean has_password, GError **error) {
  Listener *self = g_new0(Listener, 1);
  if (!listen_at(self, address, has_password, error))
    g_clear_pointer(&self, listener_free);
  return self;
}

void listener_free(Listener *self) {
  g_clear_object(&self->socket);
  g_free(self->host);
  g_free(self);
}

const char *listener_get_host(const Listener *self) {
  return self->host;
}

char *listener_get_url(const Listener *self) {
  g_autoptr(GSocketAddress) address = g_socket_get_local_address(self->socket, NULL);
  GInetSocketAddress *bound = G_INET_SOCKET_ADDRESS(address);
  const gboolean is_any = g_inet_address_get_is_any(g_inet_socket_address_get_address(bound));
  return g_uri_join(G_URI_FLAGS_NONE, "http", NULL, is_any ? g_get_host_name() : self->host,
                    g_inet_socket_address_get_port(bound), "/", NULL, NULL);
}

/* The oldest gives way, so that idle connections cannot lock viewers out. */
static void make_room(Listener *self) {
  for (GList *link = self->clients.head, *next; link; link = next) {
    next = link->next;
    if (g_socket_is_closed(link->data)) {
      g_object_unref(link->data);
      g_queue_delete_link(&self->clients, link);
    }
  }
  if (self->clients.length < MAX_WEB_CONNECTIONS)
    return;
  g_autoptr(GSocket) oldest = g_queue_pop_head(&self->clients);
  g_socket_shutdown(oldest, TRUE, TRUE, NULL);
}

static gboolean on_client(GSocket *socket, GIOCondition condition, gpointer data) {
  Listener *self = data;
  g_autoptr(GError) error = NULL;
  g_autoptr(GSocket) client = g_socket_accept(socket, NULL, &error);
  if (g_error_matches(error, G_IO_ERROR, G_IO_ERROR_TOO_MANY_OPEN_FILES))
    g_usleep(PAUSE_MICROSECONDS);
  g_autoptr(GSocketAddress) local = client ? g_socket_get_local_address(client, NULL) : NULL;
  g_autoptr(GSocketAddress) remote = local ? g_socket_get_remote_address(client, NULL) : NULL;
  if (!remote)
    return G_SOURCE_CONTINUE;
  make_room(self);
  g_socket_set_option(client, IPPROTO_TCP, TCP_NODELAY, TRUE, NULL);
  g_autoptr(GSocketConnection) connection = g_socket_connection_factory_create_connection(client);
  if (soup_server_accept_iostream(self->server, G_IO_STREAM(connection), local, remote, NULL))
    g_queue_push_tail(&self->clients, g_steal_pointer(&client));
  return G_SOURCE_CONTINUE;
}

void listener_start(Listener *self, SoupServer *server) {
  self->server = server;
  self->source = g_socket_create_source(self->socket, G_IO_IN, NULL);
  g_source_set_callback(self->source, G_SOURCE_FUNC(on_client), self, NULL);
  g_source_attach(self->source, g_main_context_get_thread_default());
}

void listener_stop(Listener *self) {
  g_source_destroy(self->source);
  g_clear_pointer(&self->source, g_source_unref);
  g_queue_clear_full(&self->clients, g_object_unref);
}
