/* Usage: bench-agreement [--break] OPTIONS MODEL...
 * Checks models on the first OpenCL device against cpu, and prints the verdicts and the processor
 * time. OPTIONS is like "precision=half;batch-size=2", or empty. With --break and the emulated
 * driver, it also breaks each launch in turn in each way, and counts how often that is noticed. */
#include <string.h>
#include <time.h>

#include "opencl/breaking.h"

static const struct {
  const char *name;
  IcdComputing computes;
  guint contexts;
} faults[] = {{"not run", ICD_NOT_AT_ALL, 3},
              {"slightly wrong", ICD_SLIGHTLY, 3},
              {"one word wrong", ICD_ONE_WORD, 1},
              {"first frame only", ICD_FIRST_FRAME_ONLY, 3},
              {"second context slightly wrong", ICD_SLIGHTLY, 2}};

static void break_launches(const GPtrArray *executables) {
  for (gsize f = 0; f < G_N_ELEMENTS(faults); f++) {
    guint caught = 0, all = 0;
    for (guint e = 0; e < executables->len; e++) {
      TdlClExecutable *executable = executables->pdata[e];
      for (guint i = 0; i < executable->code->launches->len; i++, all++) {
        if (test_catches(executable, i, faults[f].computes, faults[f].contexts))
          caught++;
        else
          g_print("  missed launch %u, %s\n", i, tdl_cl_launch_at(executable, i)->kernel);
      }
    }
    g_print("  %s: caught %u of %u\n", faults[f].name, caught, all);
  }
}

static gboolean check_model(const char *path, const char *options, gboolean breaks) {
  g_autoptr(GError) error = NULL;
  g_autoptr(TidlInferModel) model = tidlinfer_model_load(path, NULL, &error);
  if (model == NULL) {
    g_printerr("%s\n", error->message);
    return FALSE;
  }
  g_auto(TestLoaded) loaded = test_loaded_new(model, options);
  const clock_t start = clock();
  for (guint i = 0; i < loaded.executables->len && error == NULL; i++)
    test_check_agreement(loaded.executables->pdata[i], &error);
  g_print("%s: %s, %.2f s\n", path, error != NULL ? error->message : "agrees",
          (double)(clock() - start) / CLOCKS_PER_SEC);
  if (breaks && error == NULL)
    break_launches(loaded.executables);
  return error == NULL;
}

int main(int argc, char **argv) {
  const gboolean breaks = argc > 1 && strcmp(argv[1], "--break") == 0;
  gboolean all_agree = argc > 2 + breaks;
  for (int i = 2 + breaks; i < argc; i++)
    all_agree &= check_model(argv[i], argv[1 + breaks], breaks);
  return all_agree ? 0 : 1;
}
