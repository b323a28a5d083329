//! The driver's functions that the program uses, by name only, for linking where there is no driver.

fn noDevice() callconv(.c) c_int {
    return 100;
}

comptime {
    for (.{
        "cuInit",               "cuDeviceGet",          "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent",
        "cuMemAlloc_v2",        "cuMemcpyHtoD_v2",      "cuMemcpyDtoH_v2",          "cuMemFree_v2",
        "cuDeviceGetAttribute", "cuLibraryLoadData",    "cuLibraryGetKernel",       "cuCtxGetDevice",
        "cuLaunchKernel",       "cuKernelSetAttribute",
    }) |name| @export(&noDevice, .{ .name = name });
}
