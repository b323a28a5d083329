//! Launches both kernels through the generated launchers, and checks what they compute.

const std = @import("std");
const kernels = @import("kernels");

const Address = *anyopaque;
const block_size = 256;

extern fn cuInit(flags: c_uint) c_int;
extern fn cuDeviceGet(device: *c_int, ordinal: c_int) c_int;
extern fn cuDevicePrimaryCtxRetain(context: **anyopaque, device: c_int) c_int;
extern fn cuCtxSetCurrent(context: *anyopaque) c_int;
extern fn cuMemAlloc_v2(address: *Address, size: usize) c_int;
extern fn cuMemFree_v2(address: Address) c_int;
extern fn cuMemcpyHtoD_v2(to: Address, from: *const anyopaque, size: usize) c_int;
extern fn cuMemcpyDtoH_v2(to: *anyopaque, from: Address, size: usize) c_int;

pub fn main() !void {
    var device: c_int = undefined;
    var context: *anyopaque = undefined;
    try check(cuInit(0));
    try check(cuDeviceGet(&device, 0));
    try check(cuDevicePrimaryCtxRetain(&context, device));
    try check(cuCtxSetCurrent(context));
    try runAbout();
    try runSaxpy();
}

fn runAbout() !void {
    var sm_version: u32 = 0;
    const answer = try upload(std.mem.asBytes(&sm_version));
    defer _ = cuMemFree_v2(answer);

    try kernels.about.launch(.built_for, threads(1), .{answer});
    try download(std.mem.asBytes(&sm_version), answer);
    std.debug.print("about: built for sm_{d}\n", .{sm_version});
}

fn runSaxpy() !void {
    const a: f32 = 3;
    const count: u32 = 1000;
    var x: [count]f32 = undefined;
    for (&x, 0..) |*value, i| value.* = @floatFromInt(i);
    var y: [count]f32 = @splat(0.5);
    const device_x = try upload(std.mem.asBytes(&x));
    defer _ = cuMemFree_v2(device_x);
    const device_y = try upload(std.mem.asBytes(&y));
    defer _ = cuMemFree_v2(device_y);

    try kernels.saxpy.launch(.saxpy, threads(count), .{ a, device_x, device_y, count });
    try download(std.mem.asBytes(&y), device_y);
    var right: u32 = 0;
    for (x, y) |input, output| right += @intFromBool(output == a * input + 0.5);
    std.debug.print("saxpy: {d} of {d} elements are right\n", .{ right, count });
    if (right != count) return error.WrongResult;
}

fn threads(count: u32) kernels.Launch {
    return .{ .grid = .{ (count + block_size - 1) / block_size, 1, 1 }, .block = .{ block_size, 1, 1 } };
}

fn upload(bytes: []const u8) !Address {
    var address: Address = undefined;
    try check(cuMemAlloc_v2(&address, bytes.len));
    try check(cuMemcpyHtoD_v2(address, bytes.ptr, bytes.len));
    return address;
}

fn download(bytes: []u8, address: Address) !void {
    try check(cuMemcpyDtoH_v2(bytes.ptr, address, bytes.len));
}

fn check(result: c_int) !void {
    if (result == 0) return;
    std.debug.print("the CUDA driver reports error {d}\n", .{result});
    return error.DriverError;
}
