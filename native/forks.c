/* The loop of the sandbox's parent. It is in C because a process copies each page that it writes after
 * a fork, and one round of it in Python would write over a hundred. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "binding.h"

enum { HOST = 0, CHANNEL = 3, LIFE = 4 };
enum { ROOM = 512 }; /* for MOST_WORKERS in pool.py, and for twice as many that are dying */
enum { FAILED = -1, IN_PARENT, IN_WORKER };

/* Its place is free again once it has died and the host has let go of it, in either order. */
struct worker {
    pid_t pid;   /* 0 once it has died */
    int channel; /* the worker's end, where the parent reports that death */
    int life;    /* a pipe that hangs up then */
    bool is_held;
    unsigned long number; /* names its scratch folder */
};

static struct worker workers[ROOM];
static int count;
static const char *root;

static char *scratch_of(const struct worker *worker) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%lu", root, worker->number);
    return path;
}

static void send_channel(const struct worker *worker, int channel) {
    char about[PATH_MAX + 16];
    struct iovec text = {about, (size_t)snprintf(about, sizeof about, "%d %s", worker->pid, scratch_of(worker))};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof channel)];
    } extra = {.bytes = {0}};
    extra.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof channel), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&extra.header), &channel, sizeof channel);
    struct msghdr message = {.msg_iov = &text, .msg_iovlen = 1, .msg_control = &extra, .msg_controllen = sizeof extra};
    sendmsg(HOST, &message, 0); /* a host that has gone is noticed by the loop */
}

/* Leaves the process with its folder, its channel, its pipe, and no other descriptor of the parent's. */
static int become_worker(const struct worker *self, int hosts_end, int alive) {
    if (dup2(self->channel, CHANNEL) < 0 || dup2(alive, LIFE) < 0 || chdir(scratch_of(self)))
        _exit(1);
    close(hosts_end), close(alive);
    for (const struct worker *worker = workers; worker <= self; worker++)
        close(worker->channel), close(worker->life);
    int nothing = open("/dev/null", O_RDWR);
    for (int standard = 0; standard < CHANNEL; standard++)
        if (dup2(nothing, standard) < 0)
            _exit(1);
    close(nothing);
    return IN_WORKER;
}

static int add(void) {
    static unsigned long numbers;
    int channel[2], life[2];
    errno = EAGAIN;
    if (count == ROOM || socketpair(AF_UNIX, SOCK_STREAM, 0, channel) || pipe(life))
        return FAILED;
    struct worker *worker = &workers[count++];
    *worker = (struct worker){0, channel[0], life[0], true, numbers++};
    pid_t pid = mkdir(scratch_of(worker), 0700) ? -1 : fork();
    if (pid <= 0)
        return pid ? FAILED : become_worker(worker, channel[1], life[1]);
    worker->pid = pid;
    send_channel(worker, channel[1]);
    close(channel[1]), close(life[1]);
    return IN_PARENT;
}

/* Kills it if it still lives. Returns its exit code, or minus the signal that ended it. */
static int reap(struct worker *worker) {
    int status = 0;
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, &status, 0);
    worker->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void report_death(struct worker *worker) {
    char line[32];
    int size = snprintf(line, sizeof line, "ended %d\n", reap(worker));
    send(worker->channel, line, (size_t)size, MSG_DONTWAIT);
    shutdown(worker->channel, SHUT_RD); /* so that a host which is still sending stops */
}

static void forget(struct worker *worker) {
    if (worker->pid)
        reap(worker); /* unreported, or the host would blame the code for the parent's own end */
    close(worker->channel), close(worker->life);
    pid_t remover;
    char *command[] = {"rm", "-rf", scratch_of(worker), NULL}, *environment[] = {NULL};
    if (rmdir(command[2]) && !posix_spawnp(&remover, "rm", NULL, NULL, command, environment))
        waitpid(remover, NULL, 0);
    *worker = workers[--count];
}

static int serve(void) {
    static struct pollfd watched[1 + 2 * ROOM] = {{HOST, POLLIN, 0}};
    for (;;) {
        for (int n = 0; n < count; n++) {
            watched[1 + 2 * n].fd = workers[n].pid ? workers[n].life : -1;
            watched[2 + 2 * n].fd = workers[n].is_held ? workers[n].channel : -1;
        }
        if (poll(watched, (nfds_t)(1 + 2 * count), -1) < 0) {
            if (errno == EINTR)
                continue;
            return FAILED;
        }
        int wanted = 0;
        for (int n = count - 1; n >= 0; n--) { /* backwards, since `forget` moves the last one */
            struct worker *worker = &workers[n];
            if (watched[1 + 2 * n].revents)
                report_death(worker);
            if (watched[2 + 2 * n].revents) {
                if (worker->pid)
                    kill(worker->pid, SIGKILL); /* it dies during the next fork, which takes as long */
                worker->is_held = false;
                wanted++;
            }
            if (!worker->pid && !worker->is_held)
                forget(worker);
        }
        char request;
        if (watched[0].revents && read(HOST, &request, 1) < 1)
            return IN_PARENT;
        for (wanted += watched[0].revents != 0; wanted; wanted--) {
            int place = add();
            if (place != IN_PARENT)
                return place;
        }
    }
}

int hive_fork_workers(const char *folder) {
    root = folder;
    signal(SIGCHLD, SIG_DFL); /* if the host ignores it, no status could be read */
    if (dup2(HOST, CHANNEL) < 0 || dup2(HOST, LIFE) < 0) /* so that no worker's descriptor has these numbers */
        return FAILED;
    int place = serve(), reason = errno;
    while (place != IN_WORKER && count)
        forget(workers);
    errno = reason;
    return place;
}
