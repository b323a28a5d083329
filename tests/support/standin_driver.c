/* A libcuda.so.1 that prints what it is asked to do, and fails where the real one would.
 *
 * STANDIN_GPUS lists its GPUs, as in "80 90". STANDIN_SIZES has a line for each kernel: a name and its
 * parameters' sizes. STANDIN_VERBOSE prints more than the arguments. An address tells its device in bits 40 up. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { const char *image; int arch; } Library;
typedef struct { Library *library; char *name; unsigned allowed[8]; } Kernel;
static int is_initialised;
static __thread intptr_t contexts[8], depth;

#define NOTE(...) if (getenv("STANDIN_VERBOSE")) printf(__VA_ARGS__), fflush(stdout)

static int arch_of(int device) {
    char *text = getenv("STANDIN_GPUS") ? getenv("STANDIN_GPUS") : "80";
    int arch = 0;
    for (; device >= 0; --device) arch = (int)strtol(text, &text, 10);
    return arch;
}

int cuInit(unsigned flags) { return is_initialised = 1, arch_of(0) ? 0 : 100; }
int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
    return *context = device + 1, !is_initialised ? 3 : arch_of(device) ? 0 : 101;
}
int cuCtxSetCurrent(intptr_t context) { return depth += !depth, contexts[depth] = context, 0; }
int cuCtxPushCurrent_v2(intptr_t context) { return contexts[++depth] = context, 0; }
int cuCtxPopCurrent_v2(intptr_t *context) { return depth ? (*context = contexts[depth--], 0) : 201; }
int cuCtxGetDevice(int *device) { return depth ? (*device = (int)contexts[depth] - 1, 0) : 201; }
int cuCtxSynchronize(void) { return 0; }
int cuStreamSynchronize(void *stream) { NOTE("wait for %zu\n", (size_t)stream); return 0; }
int cuPointerGetAttribute(int *device, int attribute, uint64_t address) { return *device = (int)(address >> 40), attribute != 9; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = attribute == 75 ? arch_of(device) / 10 : arch_of(device) % 10, 0;
}
int cuGetErrorName(int status, const char **name) {
    *name = status == 1 ? "CUDA_ERROR_INVALID_VALUE" : status == 209 ? "CUDA_ERROR_NO_BINARY_FOR_GPU" : NULL;
    return !*name;
}

int cuLibraryLoadData(Library **library, const char *image) {
    const char *target = *image == '/' ? strstr(image, ".target sm_") : NULL;
    usleep(20000); /* so that threads meet here */
    *library = malloc(sizeof **library);
    **library = (Library){image, target ? atoi(target + 11) : 0};
    NOTE("load %s %d\n", target ? "ptx" : image[1] == 'E' ? "cubin" : "fatbin", (*library)->arch);
    return 0;
}
int cuLibraryGetKernel(Kernel **kernel, Library *library, const char *name) {
    if (library->arch && !strstr(library->image, name)) return 500;
    *kernel = calloc(1, sizeof **kernel);
    (*kernel)->library = library, (*kernel)->name = strdup(name);
    return 0;
}
int cuKernelSetAttribute(int attribute, int bytes, Kernel *kernel, int device) {
    return attribute != 8 || bytes > 200000 ? 1 : (kernel->allowed[device] = bytes, 0);
}
int cuModuleLoadData(Library **library, const char *image) { return cuLibraryLoadData(library, image); }
int cuModuleGetFunction(Kernel **kernel, Library *library, const char *name) { return cuLibraryGetKernel(kernel, library, name); }
int cuModuleUnload(Library *library) { return 0; }
int cuFuncGetAttribute(int *bytes, int attribute, Kernel *kernel) { return *bytes = 49152, 0; }
int cuFuncSetAttribute(Kernel *kernel, int attribute, int bytes) { return cuKernelSetAttribute(attribute, bytes, kernel, (int)contexts[depth] - 1); }

int cuLaunchKernel(Kernel *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void *stream, unsigned char **arguments, void **extra) {
    char *sizes = getenv("STANDIN_SIZES") ? strdup(getenv("STANDIN_SIZES")) : "", *line, *rest;
    int device, size;
    if (cuCtxGetDevice(&device)) return 201;
    if (kernel->library->arch > arch_of(device)) return 209;
    if (!gx || !gy || !gz || !bx || !by || !bz || bx * by * bz > 1024 || extra) return 1;
    if (shared > (kernel->allowed[device] ? kernel->allowed[device] : 49152)) return 1;
    flockfile(stdout);
    NOTE("launch %s of %d on GPU %d: %u %u %u, %u %u %u, %u bytes, stream %zu\n", kernel->name,
         kernel->library->arch, device, gx, gy, gz, bx, by, bz, shared, (size_t)stream);
    while (*sizes && (line = strtok_r(sizes, "\n", &sizes))) {
        char *name = strtok_r(line, " ", &rest);
        if (!strstr(kernel->name, name)) continue;
        printf("%s", name);
        for (; (size = (int)strtol(rest, &rest, 10)); ++arguments)
            for (int byte = 0; byte < size; ++byte) printf("%s%02x", byte ? "" : " ", (*arguments)[byte]);
        puts("");
    }
    fflush(stdout);
    funlockfile(stdout);
    return 0;
}

typedef struct {
    unsigned gx, gy, gz, bx, by, bz, shared;
    void *stream, *attributes;
    unsigned attribute_count;
} Configuration;

int cuLaunchKernelEx(const Configuration *c, Kernel *kernel, unsigned char **parameters, void **extra) {
    if (c->attribute_count) return 1;
    return cuLaunchKernel(kernel, c->gx, c->gy, c->gz, c->bx, c->by, c->bz, c->shared, c->stream, parameters, extra);
}
