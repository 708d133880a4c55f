#include "run/default_model.h"

#include "run/input.h"
#include "source/location.h"

#include <string.h>
#include <sys/stat.h>

static gboolean is_plainly_input(const char *word, gboolean is_alone) {
  static const char *const models[] = {"onnx", "tflite", "txt", "cfg", NULL};
  g_autofree char *extension = extension_of(word);
  if (g_strv_contains(models, extension))
    return FALSE;
  struct stat status;
  if (tdl_name_is_media(word) || strcmp(word, "-") == 0)
    return TRUE;
  /* A folder before other inputs may be a model's. */
  if (stat(word, &status) == 0)
    return S_ISCHR(status.st_mode) || (S_ISDIR(status.st_mode) && is_alone);
  /* An address, a test pattern, or NAME=INPUT. */
  const char mark = word[strcspn(word, ":=/")];
  return mark == ':' || mark == '=';
}

void default_model_reclaim_input(Arguments *arguments) {
  if (arguments->model_was_operand &&
      is_plainly_input(arguments->model, arguments->operands->len == 0))
    g_ptr_array_insert(arguments->operands, 0, g_steal_pointer(&arguments->model));
}
