#include "backend/cpu/processor.h"

#include <math.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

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

static double version_1_cores(const char *folder) {
  g_autofree char *quota = read_text(folder, "cpu.cfs_quota_us");
  g_autofree char *period = read_text(folder, "cpu.cfs_period_us");
  return cores_of(quota, period);
}

static double version_2_cores(const char *folder) {
  g_autofree char *limit = read_text(folder, "cpu.max");
  return cores_of(limit, limit + strcspn(limit, " "));
}

/* Any group above ours may hold the quota. In a container only the top one is there. */
static double least_cores(const char *mount, char *group, double (*cores_in)(const char *)) {
  double cores = INFINITY;
  for (char *end = strchr(group, '\0'); end != NULL; end = strrchr(group, '/')) {
    *end = '\0';
    g_autofree char *folder = g_build_filename(mount, group, NULL);
    cores = fmin(cores, cores_in(folder));
  }
  return cores;
}

double tdl_processor_quota(const char *groups, const char *mount) {
  g_autofree char *cpu_mount = g_build_filename(mount, "cpu", NULL);
  g_auto(GStrv) lines = g_strsplit(groups, "\n", -1);
  double cores = INFINITY;
  for (char **line = lines; *line != NULL; line++) {
    /* number:controllers:group. Version 2 names no controller. */
    g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
    if (g_strv_length(fields) < 3)
      continue;
    g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
    if (controllers[0] == NULL)
      cores = fmin(cores, least_cores(mount, fields[2], version_2_cores));
    else if (g_strv_contains((const char *const *)controllers, "cpu"))
      cores = fmin(cores, least_cores(cpu_mount, fields[2], version_1_cores));
  }
  return cores;
}

int tdl_processor_count(void) {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : (int)g_get_num_processors();
  g_autofree char *groups = read_text("/proc/self", "cgroup");
  return (int)fmin(cores, ceil(tdl_processor_quota(groups, "/sys/fs/cgroup")));
}

char *tdl_processor_name(void) {
  g_autofree char *info = read_text("/proc", "cpuinfo");
  g_autofree char *line = find_line(info, "model name");
  return g_utf8_make_valid(line != NULL ? line + strspn(line, " \t:") : "CPU", -1);
}

gsize tdl_processor_cache_bytes(void) {
  /* Asking can take a trip to the hypervisor. */
  static gint known;
  if (g_atomic_int_get(&known) == 0) {
    long bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    g_atomic_int_set(&known, (gint)CLAMP(bytes, 512 << 10, 2 << 20));
  }
  return (gsize)g_atomic_int_get(&known);
}
