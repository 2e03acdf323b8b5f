#include <string.h>

#include "binding.h"

/* Reading out of range aborts the process, so a tensor of any unexpected shape is left unread. */
static void copy_row(const struct hive_tap *tap, const void *tensor, const struct hive_read *read) {
    const struct hive_ggml *ggml = &tap->ggml;
    int64_t rows = ggml->nrows(tensor);
    if (ggml->element_size(tensor) != sizeof(float) || !ggml->is_contiguous(tensor) ||
        ggml->nelements(tensor) != rows * tap->width)
        return;

    /* From the last layer on, llama.cpp keeps only the rows that asked for output. */
    int64_t row = rows == tap->n_tokens ? read->token_row : rows == tap->n_outputs ? read->output_row : -1;
    if (row < 0 || row >= rows)
        return;

    size_t size = (size_t)tap->width * sizeof(float);
    ggml->backend_tensor_get(tensor, read->into, (size_t)row * size, size);
}

bool hive_tap_eval(void *tensor, bool ask, void *data) {
    struct hive_tap *tap = data;
    /* False in the data phase ends only one split of the graph, so each later one ends at its first node. */
    if (tap->left)
        return ask;

    const char *name = tap->ggml.get_name(tensor);
    bool is_last = tap->last[0] && strcmp(name, tap->last) == 0;
    for (int i = 0; i < tap->n_reads; i++) {
        if (strcmp(name, tap->reads[i].tensor) != 0)
            continue;
        if (ask)
            return true;
        copy_row(tap, tensor, &tap->reads[i]);
    }
    if (ask)
        return is_last;
    tap->left = is_last;
    return !is_last;
}

bool hive_tap_interrupted(void *data) {
    return __atomic_load_n(&((struct hive_tap *)data)->interrupted, __ATOMIC_RELAXED);
}
