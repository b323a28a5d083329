#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
static SRWLOCK ${p}_mutex = SRWLOCK_INIT;
#define ${P}_LOCK AcquireSRWLockExclusive
#define ${P}_UNLOCK ReleaseSRWLockExclusive
#define ${P}_OPEN_DRIVER LoadLibraryA("nvcuda.dll")
#define ${P}_SYMBOL(library, name) (void *)GetProcAddress((HMODULE)library, name)
#else
#include <dlfcn.h>
#include <pthread.h>
static pthread_mutex_t ${p}_mutex = PTHREAD_MUTEX_INITIALIZER;
#define ${P}_LOCK pthread_mutex_lock
#define ${P}_UNLOCK pthread_mutex_unlock
#define ${P}_OPEN_DRIVER dlopen("libcuda.so.1", RTLD_NOW)
#define ${P}_SYMBOL dlsym
#endif

static struct {
    int (*init)(unsigned);
    int (*current_device)(int *);
    int (*primary_context)(void **, int);
    int (*set_context)(void *);
    int (*device_attribute)(int *, int, int);
    int (*load)(void **, const void *, void *, void *, unsigned, void *, void *, unsigned);
    int (*find)(void **, void *, const char *);
    int (*set_attribute)(int, int, void *, int);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                  void **);
} ${p}_driver;

/* A library, under the address of its image; or a kernel, under its device. */
typedef struct ${p}_loaded {
    size_t key;
    void *handle;
    unsigned shared_bytes;
    struct ${p}_loaded *next;
} ${p}_loaded;

static ${p}_loaded *${p}_lookup(${p}_loaded **list, size_t key)
{
    for (; *list; list = &(*list)->next)
        if ((*list)->key == key)
            return *list;
    if ((*list = (${p}_loaded *)calloc(1, sizeof **list)) != NULL)
        (*list)->key = key;
    return *list;
}

static int ${p}_open_driver(void)
{
    static const char *const names[] = {
        "cuInit", "cuCtxGetDevice", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent", "cuDeviceGetAttribute",
        "cuLibraryLoadData", "cuLibraryGetKernel", "cuKernelSetAttribute",
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        "cuLaunchKernel_ptsz",
#else
        "cuLaunchKernel",
#endif
    };
    void *functions[sizeof names / sizeof *names], *library = (void *)${P}_OPEN_DRIVER;
    size_t i;
    if (!library)
        return 100; /* CUDA_ERROR_NO_DEVICE */
    for (i = 0; i < sizeof names / sizeof *names; ++i)
        if ((functions[i] = ${P}_SYMBOL(library, names[i])) == NULL)
            return 36; /* CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER */
    memcpy(&${p}_driver, functions, sizeof functions);
    return 0;
}

/* The current context's. A thread without one gets the first GPU, as it does from the runtime. */
static int ${p}_device(int *device)
{
    void *context;
    int status = ${p}_driver.init ? 0 : ${p}_open_driver();
    if (status || ${p}_driver.current_device(device) == 0)
        return status;
    *device = 0;
    if ((status = ${p}_driver.init(0)) != 0 || (status = ${p}_driver.primary_context(&context, 0)) != 0)
        return status;
    return ${p}_driver.set_context(context);
}

static int ${p}_load(void **kernel, const char *module, const char *entry, int device)
{
    static ${p}_loaded *libraries;
    const ${p}_image *image;
    ${p}_loaded *library;
    void *handle;
    int cc_major, cc_minor, status;
    if ((status = ${p}_driver.device_attribute(&cc_major, 75, device)) != 0 ||
        (status = ${p}_driver.device_attribute(&cc_minor, 76, device)) != 0)
        return status;
    if ((image = ${p}_select(module, cc_major, cc_minor)) == NULL)
        return 209; /* CUDA_ERROR_NO_BINARY_FOR_GPU */
    if ((library = ${p}_lookup(&libraries, (size_t)image)) == NULL)
        return 2; /* CUDA_ERROR_OUT_OF_MEMORY */
    if (!library->handle) {
        if ((status = ${p}_driver.load(&handle, image->data, NULL, NULL, 0, NULL, NULL, 0)) != 0)
            return status;
        library->handle = handle;
    }
    if ((status = ${p}_driver.find(&handle, library->handle, entry)) == 0)
        *kernel = handle;
    return status;
}

static int ${p}_prepare(void **kernel, ${p}_loaded **on_devices, const char *module, const char *entry,
                        unsigned shared_bytes)
{
    ${p}_loaded *loaded;
    int device, status = ${p}_device(&device);
    if (status)
        return status;
    if ((loaded = ${p}_lookup(on_devices, (size_t)device)) == NULL)
        return 2;
    if (!loaded->handle && (status = ${p}_load(&loaded->handle, module, entry, device)) != 0)
        return status;
    *kernel = loaded->handle;
    /* Not only past 48 KiB, since the kernel's static shared memory counts towards that. */
    if (shared_bytes > loaded->shared_bytes &&
        (status = ${p}_driver.set_attribute(8, (int)shared_bytes, *kernel, device)) == 0)
        loaded->shared_bytes = shared_bytes;
    return status;
}

static int ${p}_run(${p}_loaded **on_devices, const char *module, const char *entry, ${p}_launch on,
                    void **arguments)
{
    void *kernel = NULL;
    int i, status;
    if (!$available) {
        fprintf(stderr, "%s cannot be launched. %s\n", entry, $message);
        return 209;
    }
    ${P}_LOCK(&${p}_mutex);
    status = ${p}_prepare(&kernel, on_devices, module, entry, on.shared_bytes);
    ${P}_UNLOCK(&${p}_mutex);
    for (i = 1; i < 3; ++i) {
        on.grid[i] += !on.grid[i];
        on.block[i] += !on.block[i];
    }
    return status ? status
                  : ${p}_driver.launch(kernel, on.grid[0], on.grid[1], on.grid[2], on.block[0], on.block[1],
                                       on.block[2], on.shared_bytes, on.stream, arguments, NULL);
}
