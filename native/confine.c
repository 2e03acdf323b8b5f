/* Resource limits and a seccomp allow-list. Files can be read but not changed; every call that is
 * not listed fails with EPERM, and a call through another ABI kills the process. */
#define _GNU_SOURCE
#include <errno.h>

#include "binding.h"

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define ARCH AUDIT_ARCH_X86_64
#else
#define ARCH AUDIT_ARCH_AARCH64
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define REFUSE RETURN(SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_##call, 0, 1), RETURN(SECCOMP_RET_ALLOW)
#define ALLOW_UNLESS(call, arg, test, value)                                  \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_##call, 0, 4), LOAD(args[arg]), \
        BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1), REFUSE, RETURN(SECCOMP_RET_ALLOW)

#define WRITING (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC | O_APPEND)

static struct sock_filter rules[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH, 1, 0),
    RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),

    /* memory */
    ALLOW(brk),
    ALLOW(mmap),
    ALLOW(mprotect),
    ALLOW(mremap),
    ALLOW(munmap),
    ALLOW(futex),

    /* imports, and the descriptors that the process was given */
    ALLOW_UNLESS(openat, 2, BPF_JSET, WRITING),
    ALLOW_UNLESS(fcntl, 1, BPF_JGT, F_GETFL), /* higher commands take locks and direct signals */
    ALLOW(read),
    ALLOW(pread64),
    ALLOW(write),
    ALLOW(writev),
    ALLOW(lseek),
    ALLOW(close),
    ALLOW(fstat),
    ALLOW(newfstatat),
    ALLOW(statx),
    ALLOW(getdents64),
    ALLOW(getcwd),
#ifdef __x86_64__
    ALLOW_UNLESS(open, 1, BPF_JSET, WRITING),
    ALLOW(stat),
    ALLOW(lstat),
#endif

    /* time, chance and the process's own affairs */
    ALLOW(clock_gettime),
    ALLOW(clock_nanosleep),
    ALLOW(gettimeofday),
    ALLOW(getrandom),
    ALLOW(getpid),
    ALLOW(gettid),
    ALLOW(uname),
    ALLOW(sched_getaffinity),
    ALLOW(sched_yield),
    ALLOW(rt_sigaction),
    ALLOW(rt_sigprocmask),
    ALLOW(rt_sigreturn),
    ALLOW(restart_syscall),
    ALLOW(exit),
    ALLOW(exit_group),

    REFUSE,
};

static int limit(int resource, rlim_t most) {
    struct rlimit now;
    if (getrlimit((unsigned)resource, &now))
        return -1;
    now.rlim_cur = now.rlim_max = most < now.rlim_max ? most : now.rlim_max;
    return setrlimit((unsigned)resource, &now);
}

const char *hive_confine(uint64_t memory_bytes, uint64_t cpu_seconds) {
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (limit(RLIMIT_AS, memory_bytes) || limit(RLIMIT_CPU, cpu_seconds) || limit(RLIMIT_FSIZE, 0) ||
        limit(RLIMIT_CORE, 0) || limit(RLIMIT_NOFILE, 64))
        return "setrlimit";
    if (prctl(PR_SET_PDEATHSIG, SIGKILL))
        return "prctl(PR_SET_PDEATHSIG)";
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return "prctl(PR_SET_NO_NEW_PRIVS)";
    /* Last, since the filter forbids the calls above. */
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        return "prctl(PR_SET_SECCOMP)";
    return NULL;
}

#else

const char *hive_confine(uint64_t memory_bytes, uint64_t cpu_seconds) {
    (void)memory_bytes;
    (void)cpu_seconds;
    errno = ENOSYS;
    return "seccomp, which needs Linux on x86-64 or aarch64";
}

#endif
