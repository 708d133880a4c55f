/* People paste passwords unescaped. A strict parser would take the part after a "/" or "#" in one
 * for the topic, and show it. Here all before the last "@" is the user and password. */
#include "address.h"

#include <gio/gio.h>
#include <string.h>

#define PLAIN_PORT 1883
#define TLS_PORT 8883

/* Text that is not validly escaped stands for itself. */
static char *unescape(const char *start, const char *end) {
  char *text = g_uri_unescape_segment(start, end, NULL);
  return text ? text : g_strndup(start, end - start);
}

/* Gives the rest of the text. */
static const char *read_login(const char *text, TdlMqttAddress *address, GString *shown) {
  const char *at = strrchr(text, '@');
  if (!at)
    return text;
  const char *colon = memchr(text, ':', at - text), *user_end = colon ? colon : at;
  address->user = unescape(text, user_end);
  address->password = colon ? unescape(colon + 1, at) : NULL;
  g_string_append_c(g_string_append_len(shown, text, user_end - text), '@');
  return at + 1;
}

static gboolean read_host(const char *text, gsize length, TdlMqttAddress *address) {
  g_autofree char *host_and_port = g_strndup(text, length);
  g_autoptr(GSocketConnectable) parsed =
      g_network_address_parse(host_and_port, address->tls ? TLS_PORT : PLAIN_PORT, NULL);
  if (!parsed)
    return FALSE;
  address->host = g_strdup(g_network_address_get_hostname(G_NETWORK_ADDRESS(parsed)));
  address->port = g_network_address_get_port(G_NETWORK_ADDRESS(parsed));
  return address->host[0] != '\0' && address->port != 0 &&
         (!strchr(address->host, ':') || text[0] == '[');
}

TdlMqttAddress *tdl_mqtt_address_parse(const char *uri) {
  g_autoptr(TdlMqttAddress) address = g_new0(TdlMqttAddress, 1);
  address->tls = g_ascii_strncasecmp(uri, "mqtts://", strlen("mqtts://")) == 0;
  const char *scheme = address->tls ? "mqtts://" : "mqtt://";
  if (g_ascii_strncasecmp(uri, scheme, strlen(scheme)) != 0)
    return NULL;

  GString *shown = g_string_new(scheme);
  const char *host = read_login(uri + strlen(scheme), address, shown);
  address->shown = g_string_free(g_string_append(shown, host), FALSE);
  const char *path = host + strcspn(host, "/");
  if (!g_utf8_validate(address->shown, -1, NULL) || strchr(host, '?') ||
      !read_host(host, path - host, address))
    return NULL;
  if (strlen(path) > 1)
    address->topic = unescape(path + 1, path + strlen(path));
  return g_steal_pointer(&address);
}

void tdl_mqtt_address_free(TdlMqttAddress *address) {
  g_free(address->host);
  g_free(address->user);
  g_free(address->password);
  g_free(address->topic);
  g_free(address->shown);
  g_free(address);
}
