#pragma once

#include <tidlinfer/common.h>

G_BEGIN_DECLS

/**
 * TidlInferOptions:
 *
 * Settings as text, under the names of the `tidlinfer` element's properties. One set can be given
 * to the model, the description and the pool: each reads the options that concern it. Wherever
 * options are taken, %NULL means that none is set.
 */
typedef struct _TidlInferOptions TidlInferOptions;

#define TIDLINFER_TYPE_OPTIONS (tidlinfer_options_get_type())
TIDLINFER_API GType tidlinfer_options_get_type(void);

TIDLINFER_API TidlInferOptions *tidlinfer_options_new(void);
TIDLINFER_API TidlInferOptions *tidlinfer_options_copy(const TidlInferOptions *options);
TIDLINFER_API void tidlinfer_options_free(TidlInferOptions *options);

/**
 * tidlinfer_options_set:
 * @value: (nullable): the value, or %NULL to unset the option
 *
 * Returns: %FALSE, leaving the option as it was, if @name is unknown or @value malformed
 */
TIDLINFER_API gboolean tidlinfer_options_set(TidlInferOptions *options, const char *name,
                                             const char *value, GError **error);

/**
 * tidlinfer_options_get:
 * @options: (nullable):
 *
 * Returns: (nullable): the value, or %NULL if the option is not set
 */
TIDLINFER_API const char *tidlinfer_options_get(const TidlInferOptions *options, const char *name);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TidlInferOptions, tidlinfer_options_free)

G_END_DECLS
