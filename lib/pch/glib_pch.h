/* Precompiled: reading GLib's headers takes longer than compiling most of our files. */
#include <glib-object.h>
