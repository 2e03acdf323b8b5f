/* Built in place of confine.c where there is no seccomp table, so that all else still installs. */
#include <errno.h>

#include "binding.h"

static const char *refuse(void) {
    errno = ENOSYS;
    return "seccomp, which needs Linux on x86-64 or aarch64";
}

const char *hive_confine(char *const *readable, const char *scratch, uint64_t file_bytes) {
    (void)readable, (void)scratch, (void)file_bytes;
    return refuse();
}

const char *hive_limit(uint64_t memory_bytes, uint64_t cpu_seconds) {
    (void)memory_bytes, (void)cpu_seconds;
    return refuse();
}

int hive_landlock_abi(void) { return -1; }
