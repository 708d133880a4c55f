/* Shows a camera in Home Assistant: one retained description of a device, by its MQTT discovery,
 * and a small retained topic for each state. */
#pragma once

#include "outbox.h"
#include "settings.h"

typedef struct TdlHomeAssistant TdlHomeAssistant;

TdlHomeAssistant *tdl_home_assistant_new(const TdlMqttSettings *settings, TdlOutbox *outbox,
                                         gboolean has_snapshots);
void tdl_home_assistant_free(TdlHomeAssistant *self);
/* Takes the states from a line of tidljson. */
void tdl_home_assistant_update(TdlHomeAssistant *self, const char *text, gsize length);
