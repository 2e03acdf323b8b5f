/* Everything Python can call. cffi reads this file too, so it holds no preprocessor lines. */

/* The tap copies rows of named tensors while llama.cpp evaluates a batch. It links nothing and
 * mirrors no struct: the ggml functions it needs are handed in, and tensors stay opaque. */
struct hive_ggml {
    const char *(*get_name)(const void *tensor);
    int64_t (*nelements)(const void *tensor);
    int64_t (*nrows)(const void *tensor);
    size_t (*element_size)(const void *tensor);
    bool (*is_contiguous)(const void *tensor);
    void (*backend_tensor_get)(const void *tensor, void *data, size_t offset, size_t size);
};

struct hive_read {
    char tensor[32];
    int64_t token_row;  /* the token's place in the batch */
    int64_t output_row; /* its place among the tokens that asked for output */
    float *into;        /* room for `width` floats */
};

struct hive_tap {
    struct hive_ggml ggml;
    int64_t width, n_tokens, n_outputs;
    struct hive_read *reads;
    int n_reads;
    char last[32]; /* the tensor after which the rest of the graph is skipped, or "" */
    bool left;     /* that tensor has been computed */
    bool interrupted;
};

/* llama.cpp's cb_eval and abort_callback; `tap` is a struct hive_tap. */
bool hive_tap_eval(void *tensor, bool ask, void *tap);
bool hive_tap_interrupted(void *tap);

/* A logistic readout: sigmoid(bias + the sum of weights[i] * features[i]). */
double hive_readout(const float *features, const double *weights, size_t n, double bias);

/* An encoder's work between its matrix products, on a row for each token. A rounded row is `bytes` that
 * count from 128, with the size of one step in `steps`. `sums` are rounded rows times rounded weights. */
struct hive_linear {
    size_t width;              /* of its output */
    const float *steps, *bias; /* for each output */
};

void hive_round(const float *x, size_t rows, size_t width, uint8_t *bytes, float *steps);
/* Layer normalisation, in place. */
void hive_norm(float *x, size_t rows, size_t width, const float *gain, const float *bias, float epsilon);
/* Adds the layer's output to `x`. */
void hive_add(const struct hive_linear *layer, const int32_t *sums, const float *steps, size_t rows,
              float *x);
/* Rounds the GELU of the layer's output, into `bytes` and `steps`. */
void hive_gelu(const struct hive_linear *layer, const int32_t *sums, float *steps, size_t rows,
               uint8_t *bytes);
/* Lays the layer's output out as [queries, keys and values; texts; heads; length; head_width]. */
void hive_heads(const struct hive_linear *layer, const int32_t *sums, const float *steps, size_t texts,
                size_t length, size_t head_width, float *into);

/* The n-grams of some texts. Each column of a text is a part, with two blocks: its words and its letters. */
struct hive_ngrams {
    int32_t *hashes, *times; /* each distinct one of each block; room for 5 for each code point */
    int32_t *edges;          /* where each block starts among those, and where the last ends */
};

struct hive_vocabulary {
    const int32_t *places;           /* of each of the 2^22 hashes, or 0 */
    const float *holders, *rarities; /* by place */
    const float *shares;             /* of each column */
    size_t n_columns;
};

struct hive_features {
    int32_t *places, *rare; /* for each n-gram; and the hashes of the words and pairs that few examples have */
    float *values;          /* for each n-gram */
    int32_t *rare_edges, *n_words;
    float *coverage; /* these three are for each text */
};

/* `codes` has the parts end to end. It returns false if there is no memory. */
bool hive_count_ngrams(const uint32_t *codes, const int64_t *lengths, size_t n_parts, size_t n_columns,
                       const struct hive_ngrams *into);
/* TF-IDF, with each block scaled to its column's share. */
void hive_weigh_ngrams(const struct hive_vocabulary *known, const struct hive_ngrams *found, size_t n_texts,
                       const struct hive_features *into);

/* llama.cpp's log callback. It prints nothing, and keeps this thread's errors until they are taken. */
void hive_log(int level, const char *text, void *unused);
const char *hive_log_take(void);

/* Forks and ends workers for the host on descriptor 0, each in a new folder beneath `folder`. It returns 1
 * in each worker, and in the caller 0 once the host has gone, or -1 (see errno). The caller has one thread.
 * Python's at-fork handlers do not run, so a worker keeps its parent's seed. */
int hive_fork_workers(const char *folder);

/* Looks at a descriptor until it can be read, or the time is up, without sleeping. To wake a core that has
 * gone to sleep takes a fifth of a short check. Other work on this core goes first. */
void hive_spin(int descriptor, int microseconds);

/* Confinement. Each returns NULL, or the name of the call that failed (see errno). */

/* For good: the calling process may read beneath `readable`, a list that ends in NULL, may write
 * beneath `scratch`, and dies with its parent. It must have one thread. */
const char *hive_confine(char *const *readable, const char *scratch, uint64_t file_bytes);
/* The limits that differ from job to job. They can be set once confined, and never raised. */
const char *hive_limit(uint64_t memory_bytes, uint64_t cpu_seconds);

/* The kernel's version of Landlock, or -1. */
int hive_landlock_abi(void);
