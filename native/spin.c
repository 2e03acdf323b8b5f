#define _GNU_SOURCE
#include <poll.h>
#include <sched.h>
#include <time.h>

#include "binding.h"

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

void hive_spin(int descriptor, int microseconds) {
    struct pollfd watched = {descriptor, POLLIN, 0};
    for (int64_t end = now() + microseconds; !poll(&watched, 1, 0) && now() < end;)
        sched_yield();
}
