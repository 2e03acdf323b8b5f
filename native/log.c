/* In C because a Python callback would swallow a Ctrl-C that arrived while llama.cpp was logging. */
#include <string.h>

#include "binding.h"

enum { GGML_LOG_LEVEL_ERROR = 4 };

static _Thread_local char errors[1024];
static _Thread_local size_t length;

void hive_log(int level, const char *text, void *unused) {
    (void)unused;
    if (level != GGML_LOG_LEVEL_ERROR)
        return;
    size_t fits = strnlen(text, sizeof errors - 1 - length); /* the first error is the cause */
    memcpy(errors + length, text, fits);
    length += fits;
}

const char *hive_log_take(void) {
    errors[length] = '\0';
    length = 0;
    return errors;
}
