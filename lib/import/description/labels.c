#include "import/description/labels.h"

#include <string.h>

#include "base/file.h"
#include "import/description/literal.h"

#define DIGITS "0123456789"

/* Fails if the index is out of range or has a name already. */
static gboolean put_label(GPtrArray *labels, int index, const char *name) {
  if (index < 0 || index >= TDL_MAX_LABELS)
    return FALSE;
  if ((guint)index >= labels->len)
    g_ptr_array_set_size(labels, index + 1);
  if (labels->pdata[index] != NULL)
    return FALSE;
  labels->pdata[index] = g_strdup(name);
  return TRUE;
}

static GPtrArray *finish(GPtrArray *labels) {
  for (guint i = 0; i < labels->len; i++)
    if (labels->pdata[i] == NULL)
      labels->pdata[i] = g_strdup("");
  return labels->len > 0 ? g_ptr_array_ref(labels) : NULL;
}

static int index_of_text(const char *text) {
  g_autoptr(GVariant) value = g_variant_ref_sink(g_variant_new_string(text));
  return tdl_literal_index(value, TDL_MAX_LABELS);
}

/* A name may come after its synset in a pair, as in Keras' index, or in a map, as TI has it. */
static gboolean put_literal(GPtrArray *labels, int index, GVariant *value) {
  g_autoptr(GVariant) second = g_variant_is_of_type(value, G_VARIANT_TYPE_VARDICT)
                                   ? g_variant_lookup_value(value, "label", NULL)
                                   : tdl_literal_item(value, 1);
  GVariant *name = second != NULL ? second : value;
  return g_variant_is_of_type(name, G_VARIANT_TYPE_STRING) &&
         put_label(labels, index, g_variant_get_string(name, NULL));
}

/* The map goes from index to name, or from name to index. */
static gboolean put_entry(GPtrArray *labels, GVariant *map, gsize position) {
  g_autofree char *key = NULL;
  g_autoptr(GVariant) value = NULL;
  g_variant_get_child(map, position, "{sv}", &key, &value);
  const int index = index_of_text(key);
  return index >= 0 ? put_literal(labels, index, value)
                    : put_label(labels, tdl_literal_index(value, TDL_MAX_LABELS), key);
}

GPtrArray *tdl_labels_from_literal(GVariant *literal) {
  static const char *const holders[] = {"id2label",    "names", "labels",     "objects",
                                        "PostProcess", "Topk",  "label_list", "character_dict"};
  if (literal == NULL || !g_variant_is_container(literal))
    return NULL;
  const gboolean is_map = g_variant_is_of_type(literal, G_VARIANT_TYPE_VARDICT);
  for (gsize i = 0; is_map && i < G_N_ELEMENTS(holders); i++) {
    g_autoptr(GVariant) held = g_variant_lookup_value(literal, holders[i], NULL);
    if (held != NULL && g_variant_is_container(held))
      return tdl_labels_from_literal(held);
  }
  g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
  for (gsize i = 0; i < g_variant_n_children(literal); i++) {
    g_autoptr(GVariant) item = tdl_literal_item(literal, i);
    if (!(is_map ? put_entry(labels, literal, i) : put_literal(labels, (int)i, item)))
      return NULL;
  }
  return finish(labels);
}

/* Returns NULL unless every line is "index name", from 0 or 1: "30 km/h" is a name. */
static GPtrArray *from_indexed_lines(const GPtrArray *lines) {
  g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
  int lowest = G_MAXINT;
  for (guint i = 0; i < lines->len; i++) {
    const char *line = lines->pdata[i];
    const gsize digits = strspn(line, DIGITS), gap = strspn(line + digits, " \t:,");
    g_autofree char *number = g_strndup(line, digits);
    const int index = index_of_text(number);
    if (gap == 0 || !put_label(labels, index, line + digits + gap))
      return NULL;
    lowest = MIN(lowest, index);
  }
  return lowest <= 1 ? finish(labels) : NULL;
}

/* "n01440764 tench" is "tench". */
static const char *without_synset(const char *line) {
  if (g_ascii_tolower(line[0]) != 'n' || strspn(line + 1, DIGITS) != 8)
    return line;
  const gsize gap = strspn(line + 9, " \t:,");
  return gap > 0 ? line + 9 + gap : line;
}

/* Whether most lines have one character, as those of a text reader's dictionary do. */
static gboolean lists_symbols(const char *text) {
  guint n_symbols = 0, n_words = 0;
  for (; *(text += strspn(text, " \t\n")) != '\0'; text += strcspn(text, "\n")) {
    const char after = *g_utf8_next_char(text);
    *(after == '\n' || after == '\0' ? &n_symbols : &n_words) += 1;
  }
  return n_symbols > n_words;
}

/* Blank lines are left out. But a space is a symbol, and the later ones would shift without it. */
static GPtrArray *from_lines(const char *text, GError **error) {
  g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
  const gboolean keeps_space = lists_symbols(text);
  for (const char *end; *(text += strspn(text, "\n")) != '\0'; text = end) {
    end = text + strcspn(text, "\n");
    const gboolean is_space = keeps_space && *text == ' ' && end == text + 1;
    const char *start = text + strspn(text, " \t");
    if (start == end && !is_space)
      continue;
    if (lines->len == TDL_MAX_LABELS) {
      g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_LIMIT,
                  "it has more than the limit of %d labels", TDL_MAX_LABELS);
      return NULL;
    }
    const char *name = without_synset(start);
    g_ptr_array_add(lines, is_space ? g_strdup(" ") : g_strchomp(g_strndup(name, end - name)));
  }
  if (lines->len == 0) {
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE, "it holds no labels");
    return NULL;
  }
  GPtrArray *indexed = from_indexed_lines(lines);
  return indexed != NULL ? indexed : g_steal_pointer(&lines);
}

/* A plain label may start with a bracket too, as "[unused]" does. */
static gboolean is_literal(const char *text) {
  text += strspn(text, " \t\n");
  return *text == '{' || (*text == '[' && strchr("\"'[] \t\n", text[1]) != NULL);
}

/* A lone "#" is a label in a list of characters. */
static gboolean is_comment(const char *line) {
  return g_str_has_prefix(line, "# ") || g_str_has_prefix(line, "##") ||
         g_str_has_prefix(line, "// ");
}

static const char *skip_comments(const char *text) {
  for (const char *line; is_comment(line = text + strspn(text, " \t\n"));)
    text = line + strcspn(line, "\n");
  return text;
}

/* JSON after a comment, a title or `labels =` would pass for plain lines, quotes and all. It has a
 * quoted name straight after a bracket or brace, which no list of plain names has. */
static gboolean holds_json(const char *text) {
  return g_regex_match_simple("[\\[{]\\s*+(?:\\d++\\s*+:\\s*+)?([\"'])[^\"'\\n]++\\1\\s*+[,:\\]]",
                              text, 0, 0);
}

static gboolean is_yaml(const char *text) {
  return g_regex_match_simple("^(names|label_list|PostProcess):", text, G_REGEX_MULTILINE, 0);
}

GPtrArray *tdl_parse_labels(const char *text, GError **error) {
  const gboolean is_json = is_literal(text);
  if (!is_json && !is_yaml(text)) {
    if (!holds_json(text))
      return from_lines(skip_comments(text), error);
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE,
                "it has a comment or other text before its JSON; remove that");
    return NULL;
  }
  g_autoptr(GVariant) literal = is_json ? tdl_parse_literal(text) : tdl_parse_yaml(text, error);
  GPtrArray *labels = tdl_labels_from_literal(literal);
  if (labels == NULL && (is_json || literal != NULL))
    g_set_error(error, TIDLINFER_ERROR, TIDLINFER_ERROR_FILE,
                "it is not a whole list of up to %d names, or a map from index to name%s",
                TDL_MAX_LABELS, is_json ? ", with no comments" : "");
  return labels;
}

GPtrArray *tdl_read_labels(const char *path, GError **error) {
  g_autofree char *text = tdl_read_text(path, error);
  GPtrArray *labels = text != NULL ? tdl_parse_labels(text, error) : NULL;
  if (labels == NULL) {
    tdl_prefix_error_with_path(error, path);
    g_prefix_error(error, "cannot read the labels in ");
  }
  return labels;
}
