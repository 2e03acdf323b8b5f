/* The two halves of hive_confine. Each returns NULL, or the name of the call that failed. */
#include "binding.h"

const char *restrict_files(char *const *readable, const char *scratch);
const char *restrict_calls(void);
