/* The manual's example, which is linked to the shared library, finds the ball where it drew it. */
#include <gio/gio.h>
#include <string.h>

static gboolean run_example(const char *device, char **out, char **err) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GSubprocess) process =
      g_subprocess_new(G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_PIPE, &error,
                       EXAMPLE_PATH, device, NULL);
  g_assert_no_error(error);
  g_assert_true(g_subprocess_communicate_utf8(process, NULL, NULL, out, err, NULL));
  g_assert_true(g_subprocess_get_if_exited(process));
  return g_subprocess_get_successful(process);
}

static void test_finds_the_ball(void) {
  g_autofree char *out = NULL, *err = NULL;
  const gboolean succeeded = run_example(NULL, &out, &err);
  g_assert_cmpstr(err, ==, "");
  g_assert_true(succeeded);
  g_auto(GStrv) lines = g_strsplit(g_strchomp(out), "\n", -1);
  g_assert_cmpuint(g_strv_length(lines), ==, 8);
  for (int frame = 0; frame < 8; frame++) {
    g_autofree char *start = g_strdup_printf("frame %d: ball at ", frame);
    g_assert_true(g_str_has_prefix(lines[frame], start));
    char *comma;
    const double x = g_ascii_strtod(lines[frame] + strlen(start), &comma);
    g_assert_cmpfloat_with_epsilon(x, 50.5 + 30 * frame, 2);
    g_assert_cmpfloat_with_epsilon(g_ascii_strtod(comma + 1, NULL), 60.5 + 15 * frame, 2);
  }
}

static void test_reports_an_error(void) {
  g_autofree char *out = NULL, *err = NULL;
  g_assert_false(run_example("abacus", &out, &err));
  g_assert_nonnull(strstr(err, "\"abacus\""));
}

int main(int argc, char **argv) {
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/example/finds-the-ball", test_finds_the_ball);
  g_test_add_func("/example/reports-an-error", test_reports_an_error);
  return g_test_run();
}
