/* The thread that connects to the broker, again and again, and tells the bus how that goes. */
#pragma once

#include "outbox.h"
#include "settings.h"

typedef struct _TdlMqttSender TdlMqttSender;

/* Takes the settings. */
TdlMqttSender *tdl_mqtt_sender_start(GstElement *element, TdlMqttSettings *settings,
                                     TdlOutbox *outbox);
/* Closes the outbox, and returns promptly. A thread that is still looking for the host is left to
 * end by itself, and posts nothing more. */
void tdl_mqtt_sender_stop(TdlMqttSender *sender);
