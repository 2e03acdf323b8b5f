/* Which system calls a confined process can make. One that is not in the table fails with EPERM,
 * and one through another ABI kills the process. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "confine.h"

#ifdef __x86_64__
#define ARCH AUDIT_ARCH_X86_64
#else
#define ARCH AUDIT_ARCH_AARCH64
#endif
#define X32_CALLS 0x40000000

/* The same on both architectures, and missing from older headers. */
#ifndef __NR_clone3
#define __NR_clone3 435
#endif
#ifndef __NR_faccessat2
#define __NR_faccessat2 439
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define IF(test, value, then_skip, else_skip) BPF_JUMP(BPF_JMP | test | BPF_K, value, then_skip, else_skip)
#define ON(call, action) IF(BPF_JEQ, __NR_##call, 0, 1), RETURN(action)
/* Reads an argument's low half, which is all that the kernel reads of those tested here. */
#define ON_ARGUMENT(call, n, mask, value, action)                                          \
    IF(BPF_JEQ, __NR_##call, 0, 5), LOAD(args[n]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask), \
        IF(BPF_JEQ, value, 0, 1), RETURN(action), LOAD(nr)

#define ALLOW(call) ON(call, SECCOMP_RET_ALLOW)
#define ALLOW_IF(call, n, value) ON_ARGUMENT(call, n, ~0u, value, SECCOMP_RET_ALLOW)
#define ALLOW_WITH(call, n, bits) ON_ARGUMENT(call, n, bits, bits, SECCOMP_RET_ALLOW)
#define FAIL(call, reason) ON(call, SECCOMP_RET_ERRNO | reason)
/* Before its version 3, Landlock lets an open that does not ask to write empty the file. */
#define ALLOW_OPEN(call, n)                                                                       \
    ON_ARGUMENT(call, n, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC, SECCOMP_RET_ERRNO | EPERM),     \
        ON_ARGUMENT(call, n, O_ACCMODE, O_ACCMODE, SECCOMP_RET_ERRNO | EPERM), ALLOW(call)

const char *restrict_calls(void) {
    uint32_t self = (uint32_t)getpid();
    struct sock_filter table[] = {
        /* Unused. Without it the kernel would cache the verdict on every call, which takes longer than a job. */
        LOAD(instruction_pointer),
        LOAD(arch),
        IF(BPF_JEQ, ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        IF(BPF_JGE, X32_CALLS, 0, 1),
        RETURN(SECCOMP_RET_KILL_PROCESS),

        /* memory */
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mprotect),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(madvise),

        /* descriptors that it has */
        ALLOW(read),
        ALLOW(readv),
        ALLOW(pread64),
        ALLOW(write),
        ALLOW(writev),
        ALLOW(pwrite64),
        ALLOW(lseek),
        ALLOW(ftruncate),
        ALLOW(fsync),
        ALLOW(fdatasync),
        ALLOW(fstat),
        ALLOW(getdents64),
        ALLOW(dup),
        ALLOW(dup3),
        ALLOW(close),
        ON_ARGUMENT(fcntl, 1, ~7u, 0, SECCOMP_RET_ALLOW), /* flags and locks; F_SETOWN, 8, aims signals */
        ALLOW_IF(fcntl, 1, F_DUPFD_CLOEXEC),
        ALLOW_IF(ioctl, 1, FIONBIO),
        FAIL(ioctl, ENOTTY),

        /* paths, of which Landlock decides. It does not cover chmod, chown, times or attributes */
        ALLOW_OPEN(openat, 2),
        ALLOW_WITH(mkdirat, 2, 0700), /* so that the folder can be emptied afterwards */
        ALLOW(unlinkat),
        ALLOW(renameat),
        ALLOW(renameat2),
        ALLOW(newfstatat),
        ALLOW(statx),
        ALLOW(faccessat),
        ALLOW(faccessat2),
        ALLOW(readlinkat),
        ALLOW(getcwd),
        ALLOW(chdir),

        /* threads, but no processes */
        ALLOW_WITH(clone, 0, CLONE_THREAD),
        FAIL(clone3, ENOSYS), /* its flags are out of a filter's sight; libc then tries clone */
        ALLOW(futex),
        ALLOW(rseq),
        ALLOW(set_robust_list),
        ALLOW(sched_yield),
        ALLOW(sched_getaffinity),

        /* an event loop. A datagram pair could send to any address; a stream pair reaches only itself */
        ON_ARGUMENT(socketpair, 1, ~(uint32_t)SOCK_CLOEXEC, SOCK_STREAM, SECCOMP_RET_ALLOW),
        ALLOW(getsockname),
        ALLOW(sendto),
        ALLOW(recvfrom),
        ALLOW(pipe2),
        ALLOW(epoll_create1),
        ALLOW(epoll_ctl),
        ALLOW(epoll_pwait),
        ALLOW(ppoll),
        ALLOW(pselect6),

        /* signals, to itself alone */
        ALLOW_IF(kill, 0, self),
        ALLOW_IF(tgkill, 0, self),
        ALLOW(rt_sigaction),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigreturn),
        ALLOW(sigaltstack),
        ALLOW(restart_syscall),
        ALLOW(setitimer),

        /* time, chance and its own affairs */
        ALLOW(clock_gettime),
        ALLOW(clock_getres),
        ALLOW(clock_nanosleep),
        ALLOW(nanosleep),
        ALLOW(gettimeofday),
        ALLOW(getrusage),
        ALLOW(getrandom),
        ALLOW(getpid),
        ALLOW(getppid),
        ALLOW(gettid),
        ALLOW(getuid),
        ALLOW(geteuid),
        ALLOW(getgid),
        ALLOW(getegid),
        ALLOW(uname),
        ALLOW_IF(prlimit64, 0, 0),
        ALLOW(exit),
        ALLOW(exit_group),

#ifdef __x86_64__
        /* older forms of the above */
        ALLOW_OPEN(open, 1),
        ALLOW_WITH(mkdir, 1, 0700),
        ALLOW(rmdir),
        ALLOW(unlink),
        ALLOW(rename),
        ALLOW(stat),
        ALLOW(lstat),
        ALLOW(access),
        ALLOW(readlink),
        ALLOW(dup2),
        ALLOW(pipe),
        ALLOW(poll),
        ALLOW(select),
        ALLOW(epoll_wait),
        ALLOW(alarm),
#endif

        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof table / sizeof *table, table};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) ? "prctl(PR_SET_SECCOMP)" : NULL;
}
