/* A container's process: service THREADS BURST_US CGROUP...
 *
 * It joins the cgroups, and then idles as a service does. The main thread wakes every second, two more every ten, and
 * the rest wait for work. With BURST_US, the main thread instead works for that long, three times a second.
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { SECOND_US = 1000000, TIMER_THREADS = 2, STACK_BYTES = 1 << 16 };

static long used_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND_US + used.tv_nsec / 1000;
}

static void repeat(long every_us, long work_us) {
    usleep(gettid() * 2654435761L % every_us); /* out of step with the others */
    for (;;) {
        for (long until = used_us() + work_us; used_us() < until;) {}
        usleep(every_us);
    }
}

static void *run_thread(void *number) {
    if ((long)number <= TIMER_THREADS) repeat(10 * SECOND_US, 0);
    for (;;) pause();
    return NULL;
}

int main(int count, char **arguments) {
    if (count < 3) errx(2, "usage: service THREADS BURST_US CGROUP...");
    for (int each = 3; each < count; each++) {
        FILE *tasks = chdir(arguments[each]) ? NULL : fopen("tasks", "w");
        if (!tasks || fputs("0", tasks) < 0 || fclose(tasks)) err(1, "cannot join %s", arguments[each]);
    }
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    for (long number = 1; number < atol(arguments[1]); number++)
        if (pthread_create(&thread, &small, run_thread, (void *)number)) errx(1, "cannot start a thread");
    long burst_us = atol(arguments[2]);
    repeat(burst_us ? SECOND_US / 3 : SECOND_US, burst_us);
}
