pub const Launch = struct {
    /// 0 in y or z means 1.
    grid: [3]u32,
    block: [3]u32,
    shared_bytes: u32 = 0,
    stream: ?*anyopaque = null,
};

pub const BFloat16 = extern struct { bits: u16 };
pub const F8E4M3 = extern struct { bits: u8 };
pub const F8E5M2 = extern struct { bits: u8 };

const launching_ = struct {
    extern fn cuInit(c_uint) c_int;
    extern fn cuDevicePrimaryCtxRetain(**anyopaque, c_int) c_int;
    extern fn cuCtxSetCurrent(*anyopaque) c_int;
    extern fn cuLibraryLoadData(
        **anyopaque,
        *const anyopaque,
        usize,
        usize,
        c_uint,
        usize,
        usize,
        c_uint,
    ) c_int;
    extern fn cuLibraryGetKernel(**anyopaque, *anyopaque, [*:0]const u8) c_int;
    extern fn cuKernelSetAttribute(c_int, c_uint, *anyopaque, c_int) c_int;
    extern fn cuFuncGetAttribute(*c_int, c_int, CUfunction) c_int;
    extern fn cuFuncSetAttribute(CUfunction, c_int, c_uint) c_int;
    extern fn cuLaunchKernel(
        CUfunction,
        c_uint,
        c_uint,
        c_uint,
        c_uint,
        c_uint,
        c_uint,
        c_uint,
        ?*anyopaque,
        [*]const *const anyopaque,
        usize,
    ) c_int;

    var is_busy_ = false;
    var libraries_: ?*Loaded_ = null;
};

/// A library, under the address of its image; or a kernel, under its device.
const Loaded_ = struct { key: usize, next: ?*Loaded_, handle: ?*anyopaque = null, shared_bytes: u32 = 0 };

fn lookup_(list_: *?*Loaded_, key_: usize) Error!*Loaded_ {
    var next_ = list_.*;
    while (next_) |item_| : (next_ = item_.next) if (item_.key == key_) return item_;
    const added_ = try std_.heap.c_allocator.create(Loaded_);
    added_.* = .{ .key = key_, .next = list_.* };
    list_.* = added_;
    return added_;
}

/// The current context's. A thread without one gets the first GPU, as it does from the runtime.
fn currentDevice_() Error!c_int {
    var device_: c_int = 0;
    var context_: *anyopaque = undefined;
    if (driver_.cuCtxGetDevice(&device_) == 0) return device_;
    try check_(launching_.cuInit(0));
    try check_(launching_.cuDevicePrimaryCtxRetain(&context_, 0));
    try check_(launching_.cuCtxSetCurrent(context_));
    return 0;
}

fn prepare_(
    on_devices_: *?*Loaded_,
    index_: usize,
    entry_: [:0]const u8,
    shared_bytes_: u32,
) Error!CUfunction {
    const device_ = try currentDevice_();
    // Not a Mutex, which needs an Io from Zig 0.16 on.
    while (@atomicRmw(bool, &launching_.is_busy_, .Xchg, true, .acquire)) std_.Thread.yield() catch {};
    defer @atomicStore(bool, &launching_.is_busy_, false, .release);
    const kernel_ = try lookup_(on_devices_, @intCast(device_));
    if (kernel_.handle == null) {
        var major_: c_int = 0;
        var minor_: c_int = 0;
        var found_: *anyopaque = undefined;
        try check_(driver_.cuDeviceGetAttribute(&major_, 75, device_));
        try check_(driver_.cuDeviceGetAttribute(&minor_, 76, device_));
        const bytes_ = (try best_(index_, major_, minor_)).data.ptr;
        const library_ = try lookup_(&launching_.libraries_, @intFromPtr(bytes_));
        if (library_.handle == null) {
            try check_(launching_.cuLibraryLoadData(&found_, bytes_, 0, 0, 0, 0, 0, 0));
            library_.handle = found_;
        }
        try check_(launching_.cuLibraryGetKernel(&found_, library_.handle.?, entry_.ptr));
        kernel_.handle = found_;
    }
    // Not only past 48 KiB, since the kernel's static shared memory counts towards that.
    if (shared_bytes_ > kernel_.shared_bytes) {
        try check_(launching_.cuKernelSetAttribute(8, shared_bytes_, kernel_.handle.?, device_));
        kernel_.shared_bytes = shared_bytes_;
    }
    return kernel_.handle.?;
}

fn run_(function_: CUfunction, on_: Launch, arguments_: anytype) Error!void {
    const count_ = comptime std_.meta.fieldNames(@TypeOf(arguments_.*)).len;
    var pointers_: [count_ + 1]*const anyopaque = undefined;
    inline for (0..count_) |number_| pointers_[number_] = @ptrCast(&arguments_[number_]);
    const grid_, const block_ = .{ on_.grid, on_.block };
    try check_(launching_.cuLaunchKernel(
        function_,
        grid_[0],
        @max(1, grid_[1]),
        @max(1, grid_[2]),
        block_[0],
        @max(1, block_[1]),
        @max(1, block_[2]),
        on_.shared_bytes,
        on_.stream,
        &pointers_,
        0,
    ));
}
