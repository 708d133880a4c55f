#include "backend/cpu/processor.h"

#include <math.h>
#include <sched.h>
#include <string.h>

static char *read_text(const char *folder, const char *name) {
  g_autofree char *path = g_build_filename(folder, name, NULL);
  char *text = NULL;
  return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* The rest of the first line that starts with `key`, or NULL. */
static char *find_line(const char *text, const char *key) {
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  for (char **line = lines; *line != NULL; line++)
    if (g_str_has_prefix(*line, key))
      return g_strdup(*line + strlen(key));
  return NULL;
}

/* The cores' worth of time in a quota and its period. One that is no positive number is none. */
static double cores_of(const char *quota, const char *period) {
  const double cores = g_ascii_strtod(quota, NULL) / g_ascii_strtod(period, NULL);
  return cores > 0 ? cores : INFINITY;
}

static double quota_cores(void) {
  g_autofree char *quota = read_text("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us");
  g_autofree char *period = read_text("/sys/fs/cgroup/cpu", "cpu.cfs_period_us");
  double cores = cores_of(quota, period);

  /* In version 2 of control groups, any group above ours may hold the quota. */
  g_autofree char *groups = read_text("/proc/self", "cgroup");
  g_autofree char *group = find_line(groups, "0::");
  for (char *end = group != NULL ? strchr(group, '\0') : NULL; end != NULL;
       end = strrchr(group, '/')) {
    *end = '\0';
    g_autofree char *folder = g_build_filename("/sys/fs/cgroup", group, NULL);
    g_autofree char *limit = read_text(folder, "cpu.max");
    cores = fmin(cores, cores_of(limit, limit + strcspn(limit, " ")));
  }
  return cores;
}

int tdl_processor_count(void) {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : (int)g_get_num_processors();
  return (int)fmin(cores, ceil(quota_cores()));
}

char *tdl_processor_name(void) {
  g_autofree char *info = read_text("/proc", "cpuinfo");
  g_autofree char *line = find_line(info, "model name");
  return g_utf8_make_valid(line != NULL ? line + strspn(line, " \t:") : "CPU", -1);
}
