/* A stand-in for libcuda.so.1 and libnvidia-ml.so.1, after NVIDIA's references for the driver API and NVML.
 *
 * Its GPUs are those in STATE/devices that the driver `nvidia` holds. Other files in STATE say what is wrong:
 *
 *   init-error       cuInit returns the number in this file. NVML does not notice, as with a stopped fabric manager.
 *   starting         cuInit returns "system not ready" once.
 *   hangs, crashes   cuInit never returns, or ends the process.
 *   gpuN.absent      The device file is missing, as in a container. The GPUs after it move up.
 *   gpuN.mode        The compute mode.
 *   gpuN.held        Another process has a context. With gpuN.unlisted, NVML does not show it.
 *   gpuN.full        No memory is free.
 *   gpuN.ecc         Work on it ends in an uncorrectable ECC error.
 *   gpuN.mig         MIG is on, with this many instances. Their UUIDs start with MIG-, N and the instance's number.
 *
 * Each attempt to make a context adds the GPU's number to STATE/contexts.
 * Compiled with `-include cuda.h`, it is checked against NVIDIA's own declarations.
 */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef CUDA_VERSION
#define CODE(name, number) _Static_assert(name == number, #name);
#else
#define CODE(name, number) enum { name = number };
typedef int CUresult, CUdevice, CUdevice_attribute;
typedef void *CUcontext;
typedef unsigned long long CUdeviceptr;
#endif
CODE(CUDA_SUCCESS, 0)
CODE(CUDA_ERROR_INVALID_VALUE, 1)
CODE(CUDA_ERROR_OUT_OF_MEMORY, 2)
CODE(CUDA_ERROR_NOT_INITIALIZED, 3)
CODE(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)
CODE(CUDA_ERROR_NO_DEVICE, 100)
CODE(CUDA_ERROR_INVALID_DEVICE, 101)
CODE(CUDA_ERROR_INVALID_CONTEXT, 201)
CODE(CUDA_ERROR_ECC_UNCORRECTABLE, 214)
CODE(CUDA_ERROR_SYSTEM_NOT_READY, 802)
CODE(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)
CODE(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)
CODE(CU_COMPUTEMODE_PROHIBITED, 2)
CODE(CU_COMPUTEMODE_EXCLUSIVE_PROCESS, 3)
enum { NVML_ERROR_INVALID_ARGUMENT = 2, NVML_ERROR_INSUFFICIENT_SIZE = 7, NVML_ERROR_DRIVER_NOT_LOADED = 9 };
enum { MOST = 8 };

static int visible[MOST], visible_count = -1, current = -1;

static const char *path(int gpu, const char *name) {
    static _Thread_local char text[4096];
    const char *state = getenv("STAND_IN_GPU") ? getenv("STAND_IN_GPU") : "/var/lib/stand-in-gpu";
    if (gpu < 0) snprintf(text, sizeof text, "%s/%s", state, name);
    else snprintf(text, sizeof text, "%s/gpu%d.%s", state, gpu, name);
    return text;
}

static int has(int gpu, const char *name) { return access(path(gpu, name), F_OK) == 0; }

static int number(int gpu, const char *name) {
    int found = 0;
    FILE *file = fopen(path(gpu, name), "r");
    if (file && (fscanf(file, "%d", &found), 1)) fclose(file);
    return found;
}

/* The numbers of the GPUs that this process can reach. */
static int reachable(int *gpus) {
    glob_t cards;
    int count = 0;
    if (has(-1, "broken") || glob(path(-1, "devices/*"), 0, NULL, &cards)) return 0;
    for (int gpu = 0; gpu < (int)cards.gl_pathc && gpu < MOST; gpu++) {
        char link[4096], driver[256] = "";
        snprintf(link, sizeof link, "%s/driver", cards.gl_pathv[gpu]);
        if (readlink(link, driver, sizeof driver - 1) > 0 && strstr(driver, "/nvidia") && !has(gpu, "absent"))
            gpus[count++] = gpu;
    }
    globfree(&cards);
    return count;
}

/* The GPU that an entry of CUDA_VISIBLE_DEVICES names, or -1. */
static int named(const char *entry, const int *gpus, int count) {
    for (int index = 0; index < count; index++) {
        int gpu = gpus[index], parent, instance;
        char own[16];
        if (sscanf(entry, "MIG-%1d%1d", &parent, &instance) == 2 && parent == gpu)
            return instance < number(gpu, "mig") ? gpu : -1;
        snprintf(own, sizeof own, "GPU-%08d", gpu);
        if (!strncmp(entry, own, strlen(own)) || (entry[0] == '0' + index && !entry[1]))
            return has(gpu, "mig") && !number(gpu, "mig") ? -1 : gpu;
    }
    return -1;
}

CUresult cuInit(unsigned int flags) {
    int gpus[MOST], count = reachable(gpus), found = 0;
    char list[1024];
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (has(-1, "hangs")) pause();
    if (has(-1, "crashes")) abort();
    if (!unlink(path(-1, "starting"))) return CUDA_ERROR_SYSTEM_NOT_READY;
    if (has(-1, "init-error")) return number(-1, "init-error");
    snprintf(list, sizeof list, "%s", getenv("CUDA_VISIBLE_DEVICES") ? getenv("CUDA_VISIBLE_DEVICES") : "0,1,2,3");
    /* The list ends at its first invalid entry, and a process sees one MIG instance at most. */
    for (char *entry = strtok(list, ","); entry && found < MOST; entry = strtok(NULL, ",")) {
        int gpu = named(entry, gpus, count);
        if (gpu < 0) break;
        if (has(gpu, "mig")) found = 0;
        visible[found++] = gpu;
        if (has(gpu, "mig")) break;
    }
    if (!found) return CUDA_ERROR_NO_DEVICE;
    visible_count = found;
    return CUDA_SUCCESS;
}

#define REQUIRE(condition, error) if (!(condition)) return error
#define REQUIRE_DEVICE(device) \
    REQUIRE(visible_count >= 0, CUDA_ERROR_NOT_INITIALIZED); \
    REQUIRE(device >= 0 && device < visible_count, CUDA_ERROR_INVALID_DEVICE)

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) case code: *name = #code; return CUDA_SUCCESS;
    switch (error) {
        NAME(CUDA_ERROR_OUT_OF_MEMORY) NAME(CUDA_ERROR_DEVICE_UNAVAILABLE) NAME(CUDA_ERROR_NO_DEVICE)
        NAME(CUDA_ERROR_ECC_UNCORRECTABLE) NAME(CUDA_ERROR_SYSTEM_NOT_READY) NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)
        default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    REQUIRE_DEVICE(device);
    REQUIRE((int)attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CUDA_ERROR_INVALID_VALUE);
    *value = number(visible[device], "mode");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int length, CUdevice device) {
    REQUIRE_DEVICE(device);
    snprintf(address, length, "0000:00:%02X.0", visible[device] + 4);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    REQUIRE_DEVICE(device);
    int gpu = visible[device], mode = number(gpu, "mode");
    FILE *log = fopen(path(-1, "contexts"), "a");
    if (log) fprintf(log, "%d\n", gpu), fclose(log);
    REQUIRE(mode != CU_COMPUTEMODE_PROHIBITED, CUDA_ERROR_DEVICE_UNAVAILABLE);
    REQUIRE(mode != CU_COMPUTEMODE_EXCLUSIVE_PROCESS || !has(gpu, "held"), CUDA_ERROR_DEVICE_UNAVAILABLE);
    REQUIRE(!has(gpu, "full"), CUDA_ERROR_OUT_OF_MEMORY);
    *context = (CUcontext)&visible[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context ? *(int *)context : -1;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *memory, size_t size) {
    REQUIRE(current >= 0, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(size, CUDA_ERROR_INVALID_VALUE);
    *memory = (CUdeviceptr)malloc(size);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD32_v2(CUdeviceptr memory, unsigned int value, size_t count) {
    REQUIRE(current >= 0, CUDA_ERROR_INVALID_CONTEXT);
    while (count--) ((unsigned int *)memory)[count] = value;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *host, CUdeviceptr memory, size_t size) {
    REQUIRE(current >= 0, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(!has(current, "ecc"), CUDA_ERROR_ECC_UNCORRECTABLE);
    memcpy(host, (void *)memory, size);
    return CUDA_SUCCESS;
}

/* NVML, by which Ray counts GPUs. A handle is the GPU's number plus one. */

int nvmlInit_v2(void) { return has(-1, "broken") ? NVML_ERROR_DRIVER_NOT_LOADED : 0; }

int nvmlInitWithFlags(unsigned int flags) { return nvmlInit_v2(); }

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned int *count) {
    int gpus[MOST];
    *count = reachable(gpus);
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned int index, size_t *handle) {
    int gpus[MOST];
    REQUIRE((int)index < reachable(gpus), NVML_ERROR_INVALID_ARGUMENT);
    *handle = gpus[index] + 1;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, size_t *handle) {
    unsigned int slot;
    REQUIRE(sscanf(address, "%*x:%*x:%x.0", &slot) == 1, NVML_ERROR_INVALID_ARGUMENT);
    *handle = slot - 4 + 1;
    return 0;
}

int nvmlDeviceGetName(size_t handle, char *name, unsigned int length) {
    snprintf(name, length, "Tesla T4");
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(size_t handle, unsigned int *count, void *processes) {
    unsigned int room = *count;
    *count = has(handle - 1, "held") && !has(handle - 1, "unlisted");
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : 0;
}
