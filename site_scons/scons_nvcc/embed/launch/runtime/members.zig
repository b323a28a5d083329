/// `launch(.name, on, .{ arguments })`. The module itself loads its image at the first launch.
pub const launch = if (available_ or @hasDecl(facts_, "entry"))
    (if (is_loaded_) launchLoaded_ else launchFirst_)
else if (is_loaded_) refuseLoaded_ else refuse_;

// Which kernels a stub would have is not known, so it takes any.
fn refuse_(comptime _: anytype, _: Launch, _: anytype) Error!void {
    return error.Unavailable;
}

fn refuseLoaded_(_: @This(), comptime _: anytype, _: Launch, _: anytype) Error!void {
    return error.Unavailable;
}

fn launchFirst_(
    comptime kernel_: facts_.Kernel,
    on_: Launch,
    arguments_: facts_.Arguments(kernel_),
) Error!void {
    if (!available_) return error.Unavailable;
    const state_ = struct {
        const of_ = .{ index_, kernel_ };
        var on_devices_: ?*Loaded_ = null;
    };
    const function_ = try prepare_(&state_.on_devices_, state_.of_[0], facts_.entry(kernel_), on_.shared_bytes);
    return run_(function_, on_, &arguments_);
}

fn launchLoaded_(
    self_: @This(),
    comptime kernel_: facts_.Kernel,
    on_: Launch,
    arguments_: facts_.Arguments(kernel_),
) Error!void {
    const function_ = try self_.getFunctionByName(facts_.entry(kernel_));
    var allowed_: c_int = 0;
    if (on_.shared_bytes > 0) try check_(launching_.cuFuncGetAttribute(&allowed_, 8, function_));
    if (on_.shared_bytes > allowed_) try check_(launching_.cuFuncSetAttribute(
        function_,
        8,
        on_.shared_bytes,
    ));
    return run_(function_, on_, &arguments_);
}
