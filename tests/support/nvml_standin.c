/* A stand-in for libnvidia-ml.so.1, under the real pynvml binding.
 *
 *   GPU 0  00000000:AE:00.0  near node 1, two NVLinks to GPU 1
 *   GPU 1  00000000:3B:00.0  near node 0, two NVLinks to GPU 0, MIG devices in slots 0 and 2
 *   GPU 2  00010000:06:00.0  near node 1, two NVLinks to a switch; its own memory is node 2
 *
 * The file that STANDIN_FAULT names holds the fault to show, if any. Each init appends its pid to STANDIN_CALLERS.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15, MISMATCH = 18 };

typedef unsigned long long word;
typedef struct { const char *uuid, *bus_id, *far_end; unsigned node, far_kind; } gpu;
typedef struct { char legacy[16]; unsigned ids[5]; char bus_id[32]; } pci_info;

static gpu gpus[] = {
    {"GPU-zero", "00000000:AE:00.0", "00000000:3B:00.0", 1, 0},
    {"GPU-one", "00000000:3B:00.0", "00000000:AE:00.0", 0, 0},
    {"GPU-two", "00010000:06:00.0", "00000000:C4:00.0", 1, 2},
};
static gpu migs[] = {{"MIG-first"}, {NULL}, {"MIG-third"}};
static char fault[32];

static int faulty(const char *name) { return strcmp(fault, name) == 0; }

int nvmlInitWithFlags(unsigned flags) {
    FILE *faults = fopen(getenv("STANDIN_FAULT"), "r"), *callers = fopen(getenv("STANDIN_CALLERS"), "a");
    fgets(fault, sizeof fault, faults);
    fprintf(callers, "%d\n", getpid());
    fclose(faults);
    fclose(callers);
    while (faulty("hang-at-init")) pause();
    if (faulty("chatter")) dprintf(1, "a line that is not JSON\n7\n");
    return faulty("no-driver") ? NO_DRIVER : faulty("mismatch") ? MISMATCH : OK;
}

int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, gpu **handle) {
    *handle = &gpus[index];
    if (index != 1) return OK;
    while (faulty("hang-at-gpu-1")) pause();
    if (faulty("crash")) _exit(70);
    return faulty("lost") ? LOST : faulty("forbidden") ? NO_PERMISSION : OK;
}

int nvmlDeviceGetUUID(gpu *handle, char *text, unsigned size) {
    snprintf(text, size, "%s", handle->uuid);
    return faulty("lost-midway") && handle == &gpus[1] ? LOST : OK;
}

int nvmlDeviceGetName(gpu *handle, char *text, unsigned size) {
    snprintf(text, size, "%s", faulty("garbled-name") ? "\xf8\x95" : "Stand-in GPU");
    return OK;
}

int nvmlDeviceGetPciInfo_v3(gpu *handle, pci_info *pci) { strcpy(pci->bus_id, handle->bus_id); return OK; }

int nvmlDeviceGetCpuAffinity(gpu *handle, unsigned size, word *cpus) {
    cpus[0] = handle->node ? 0xf0f0 : 0x0f0f;
    if (handle == &gpus[2]) cpus[1] = 1ULL << 63;
    return faulty("no-affinity") ? UNSUPPORTED : OK;
}

int nvmlDeviceGetMemoryAffinity(gpu *handle, unsigned size, word *nodes, unsigned scope) {
    nodes[0] = 1 << handle->node;
    return faulty("no-affinity") ? UNSUPPORTED : OK;
}

int nvmlDeviceGetNumaNodeId(gpu *handle, int *node) { *node = 2; return handle == &gpus[2] ? OK : UNSUPPORTED; }

/* Links 0 and 2 are up, link 1 is down, and there are no more. */
int nvmlDeviceGetNvLinkState(gpu *handle, unsigned link, unsigned *up) { *up = link != 1; return link < 3 ? OK : INVALID; }

int nvmlDeviceGetNvLinkRemoteDeviceType(gpu *handle, unsigned link, unsigned *kind) {
    *kind = faulty("unknown-link-types") ? 0xFF : handle->far_kind;
    return faulty("no-link-types") ? UNSUPPORTED : OK;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu *handle, unsigned link, pci_info *pci) {
    strcpy(pci->bus_id, handle->far_end);
    return OK;
}

int nvmlDeviceGetMigMode(gpu *handle, unsigned *current, unsigned *pending) {
    *current = handle == &gpus[1];
    *pending = 1;
    return handle == &gpus[2] ? UNSUPPORTED : OK;
}

int nvmlDeviceGetMaxMigDeviceCount(gpu *handle, unsigned *count) { *count = 3; return OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(gpu *handle, unsigned slot, gpu **mig) {
    *mig = &migs[slot];
    return migs[slot].uuid ? OK : NOT_FOUND;
}
