/* The least that a scrape could cost: read_loop keep|reopen FILE_OF_PATHS
 *
 * For each line of standard input it reads every file once, and prints the CPU seconds that this took.
 * With `keep`, it holds as many descriptors as its limit allows.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FILES = 1 << 17 };

static char *paths[MOST_FILES], text[1 << 16];
static int kept[MOST_FILES];

static double used(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    FILE *list = count == 3 ? fopen(arguments[2], "r") : NULL;
    if (!list) errx(2, "usage: read_loop keep|reopen FILE_OF_PATHS");
    int files = 0, keep = !strcmp(arguments[1], "keep");
    for (; files < MOST_FILES && fscanf(list, " %m[^\n]", &paths[files]) == 1; files++)
        kept[files] = keep ? open(paths[files], O_RDONLY) : -1;
    fclose(list); /* leaves a descriptor for the files that were not kept */
    while (getchar() != EOF) {
        double began = used();
        for (int each = 0; each < files; each++) {
            int file = kept[each] < 0 ? open(paths[each], O_RDONLY) : kept[each];
            if (pread(file, text, sizeof text, 0) < 0) err(1, "cannot read %s", paths[each]);
            if (kept[each] < 0) close(file);
        }
        printf("%f\n", used() - began);
        fflush(stdout);
    }
}
