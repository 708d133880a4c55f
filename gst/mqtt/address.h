/* mqtt://user:password@host:port/topic, taken apart. */
#pragma once

#include <glib.h>

typedef struct {
  gboolean tls;
  char *host;
  int port;
  char *user, *password, *topic; /* Each may be NULL. */
  char *shown;                   /* The URI without its password. */
} TdlMqttAddress;

/* NULL if `uri` is no such address. Do not show it then: any part may be the password. */
TdlMqttAddress *tdl_mqtt_address_parse(const char *uri);
void tdl_mqtt_address_free(TdlMqttAddress *address);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TdlMqttAddress, tdl_mqtt_address_free)
