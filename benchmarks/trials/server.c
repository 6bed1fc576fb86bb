/* A server whose requests arrive by a seeded timetable, however far behind it is.
 *
 *   -t THREADS  -w MICROSECONDS of CPU a request  -b LEAST,MOST requests a burst
 *   -e MICROSECONDS between bursts, on average; 0 keeps every thread busy
 *   -g MICROSECONDS between lone requests in the background
 *   -r SEED     -s SECONDS of arrivals, after which it prints the p99 latency in ms
 *   -h          a thread moves to the next CPU before each request
 *   -m MIB      memory to hold; -n NODE prefers a NUMA node for it
 *   -c MIB      each request also maps, touches and frees this much
 */
#define _GNU_SOURCE
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_REQUESTS = 1 << 20, MOST_THREADS = 256, MILLION = 1000000 };

static long arrival[MOST_REQUESTS], latency[MOST_REQUESTS], requests, start, work = 2000, churn;
static atomic_long taken;
static int hops;

static void die(const char *what) { perror(what); exit(1); }

static long micros(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * MILLION + now.tv_nsec / 1000;
}

static char *touch(size_t size, int huge) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) die("mmap");
    madvise(memory, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096) memory[at] = 1;
    return memory;
}

static void hop(void) {
    cpu_set_t allowed, next;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) die("sched_getaffinity");
    int cpu = sched_getcpu();
    do cpu = (cpu + 1) % CPU_SETSIZE; while (!CPU_ISSET(cpu, &allowed));
    CPU_ZERO(&next);
    CPU_SET(cpu, &next);
    if (sched_setaffinity(0, sizeof next, &next) || sched_setaffinity(0, sizeof allowed, &allowed)) die("hop");
}

static void *serve(void *unused) {
    for (long request; (request = taken++) < requests;) {
        long due = start + arrival[request];
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / MILLION, due % MILLION * 1000}, NULL);
        if (hops) hop();
        if (churn) munmap(touch(churn, 0), churn);
        for (long end = micros(CLOCK_THREAD_CPUTIME_ID) + work; micros(CLOCK_THREAD_CPUTIME_ID) < end;)
            for (volatile int i = 0; i < 5000; i++) {}
        latency[request] = micros(CLOCK_MONOTONIC) - due;
    }
    return unused;
}

static int ascending(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(int argc, char **argv) {
    long threads = 1, every = 0, gap = 0, least = 1, most = 1, seconds = 120, held = 0, node = -1;
    for (int option; (option = getopt(argc, argv, "t:w:b:e:g:r:s:hm:n:c:")) != -1;) {
        switch (option) {
        case 't': threads = atol(optarg); break;
        case 'w': work = atol(optarg); break;
        case 'b': if (sscanf(optarg, "%ld,%ld", &least, &most) != 2) return 2; break;
        case 'e': every = atol(optarg); break;
        case 'g': gap = atol(optarg); break;
        case 'r': srand48(atol(optarg)); break;
        case 's': seconds = atol(optarg); break;
        case 'h': hops = 1; break;
        case 'm': held = atol(optarg) << 20; break;
        case 'n': node = atol(optarg); break;
        case 'c': churn = atol(optarg) << 20; break;
        default: return 2;
        }
    }
    if (threads < 1 || threads > MOST_THREADS || least < 1 || most < least || node > 63) return 2;
    if (node >= 0 && syscall(SYS_set_mempolicy, MPOL_PREFERRED, &(unsigned long){1UL << node}, 65)) die("mempolicy");
    if (held) touch(held, 1);

    if (!every) requests = MOST_REQUESTS;
    for (long at = 0; at < seconds * MILLION && requests < MOST_REQUESTS; at += every * (0.5 + drand48()))
        for (long size = least + lrand48() % (most - least + 1); size-- && requests < MOST_REQUESTS;)
            arrival[requests++] = at;
    for (long at = 0; gap && at < seconds * MILLION && requests < MOST_REQUESTS; at += gap) arrival[requests++] = at;
    if (gap) qsort(arrival, requests, sizeof *arrival, ascending);
    puts("ready");
    fflush(stdout);

    pthread_t pool[MOST_THREADS];
    start = micros(CLOCK_MONOTONIC);
    for (long i = 0; i < threads; i++) if (pthread_create(&pool[i], NULL, serve, NULL)) die("pthread_create");
    for (long i = 0; i < threads; i++) pthread_join(pool[i], NULL);
    qsort(latency, requests, sizeof *latency, ascending);
    printf("%.1f\n", latency[requests * 99 / 100] / 1000.0);
}
