/* Confines a process on Linux: rlimits, no privileges, Landlock for files, seccomp for all else. */
#define _GNU_SOURCE
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "confine.h"

enum { MOST_DESCRIPTORS = 64 };

static int limit(int resource, rlim_t most) {
    struct rlimit now;
    if (getrlimit((unsigned)resource, &now))
        return -1;
    now.rlim_cur = now.rlim_max = most < now.rlim_max ? most : now.rlim_max;
    return setrlimit((unsigned)resource, &now);
}

/* Root could raise its limits again. It keeps the right to read, which Landlock bounds, because
 * its Python may be in another user's folder. */
static long drop_capabilities(void) {
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[2], kept[2] = {{0}};
    if (syscall(SYS_capget, &self, held))
        return -1;
    kept[0].effective = kept[0].permitted = held[0].effective & (1u << CAP_DAC_READ_SEARCH);
    return syscall(SYS_capset, &self, kept);
}

const char *hive_confine(char *const *readable, const char *scratch, uint64_t file_bytes) {
    if (limit(RLIMIT_FSIZE, file_bytes) || limit(RLIMIT_NOFILE, MOST_DESCRIPTORS) || limit(RLIMIT_CORE, 0))
        return "setrlimit";
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return "prctl(PR_SET_NO_NEW_PRIVS)";
    const char *failed = restrict_files(readable, scratch);
    if (failed)
        return failed;
    if (drop_capabilities())
        return "capset";
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)) /* a crash reporter on a pipe ignores RLIMIT_CORE */
        return "prctl(PR_SET_DUMPABLE)";
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0))
        return "prctl(PR_SET_PDEATHSIG)";
    return restrict_calls(); /* last, since it forbids the calls above */
}

const char *hive_limit(uint64_t memory_bytes, uint64_t cpu_seconds) {
    return limit(RLIMIT_AS, memory_bytes) || limit(RLIMIT_CPU, cpu_seconds) ? "setrlimit" : NULL;
}
