/* Answers the page's requests. */
#pragma once

#include "web/access.h"
#include "web/camera.h"

#include <libsoup/soup.h>

typedef struct {
  GPtrArray *cameras; /* Of Camera. Requests name them by their index. */
  Access *access;
  gint64 start_time; /* By the wall clock, in microseconds. */
} Site;

void routes_add(SoupServer *server, Site *site);
