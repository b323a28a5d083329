extern crate std;
use core::ffi::{c_char, c_void};
use core::{mem::transmute, ptr::null_mut};
use std::{collections::BTreeMap, format, string::String, sync::Mutex, vec::Vec};

/// The bits of CUDA's `__half`, `__nv_bfloat16` and fp8 types.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Half(pub u16);
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct BFloat16(pub u16);
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F8E4M3(pub u8);
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F8E5M2(pub u8);

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// 0 in y or z means 1.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: *mut c_void,
}

impl Launch {
    /// In one dimension, on the default stream.
    pub const fn new(grid: u32, block: u32) -> Self {
        Launch { grid: [grid, 1, 1], block: [block, 1, 1], shared_bytes: 0, stream: null_mut() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The driver's.
    pub status: i32,
    pub message: String,
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(not(windows))]
unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

#[cfg(windows)]
unsafe extern "system" {
    fn LoadLibraryA(name: *const u8) -> *mut c_void;
    #[link_name = "GetProcAddress"]
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

fn function(name: &str) -> Result<usize, Error> {
    #[cfg(not(windows))]
    let library = unsafe { dlopen(b"libcuda.so.1\0".as_ptr().cast(), 2) };
    #[cfg(windows)]
    let library = unsafe { LoadLibraryA(b"nvcuda.dll\0".as_ptr()) };
    let found = if library.is_null() { library } else { unsafe { dlsym(library, name.as_ptr().cast()) } };
    let message = "A launch needs NVIDIA's driver for CUDA 12 or later.";
    if found.is_null() {
        Err(Error { status: 100, message: message.into() })
    } else {
        Ok(found as usize)
    }
}

/// Calls a function of the driver, which is looked up once, and gives its status.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        static FOUND: std::sync::OnceLock<Result<usize, Error>> = std::sync::OnceLock::new();
        let found = FOUND.get_or_init(|| function(concat!(stringify!($name), "\0"))).clone()?;
        unsafe { transmute::<usize, unsafe extern "system" fn($($type),*) -> i32>(found)($($argument),*) }
    }};
}

fn check(status: i32, what: impl FnOnce() -> String) -> Result<(), Error> {
    if status == 0 {
        return Ok(());
    }
    let mut name: *const c_char = b"An unknown error\0".as_ptr().cast();
    let mut known = name;
    if call!(cuGetErrorName(status => i32, &mut known => *mut *const c_char)) == 0 {
        name = known;
    }
    let name = unsafe { core::ffi::CStr::from_ptr(name) }.to_string_lossy();
    Err(Error { status, message: format!("{}: {}.", name, what()) })
}

/// The current context's. A thread without one gets the first GPU, as it does from the runtime.
fn current_device() -> Result<i32, Error> {
    let (mut device, mut context, what) = (0, 0, || String::from("there is no usable GPU"));
    if call!(cuCtxGetDevice(&mut device => *mut i32)) == 0 {
        return Ok(device);
    }
    check(call!(cuInit(0 => u32)), what)?;
    check(call!(cuDevicePrimaryCtxRetain(&mut context => *mut usize, 0 => i32)), what)?;
    check(call!(cuCtxSetCurrent(context => usize)), what)?;
    Ok(0)
}

fn load(module: usize, entry: &str, device: i32) -> Result<usize, Error> {
    static LIBRARIES: Mutex<BTreeMap<(usize, &str, &str), usize>> = Mutex::new(BTreeMap::new());
    let (listed, mut gpu) = (&super::super::MODULES[module], [0, 0]);
    for (number, attribute) in gpu.iter_mut().zip([75, 76]) {
        let status = call!(cuDeviceGetAttribute(number => *mut u32, attribute => i32, device => i32));
        check(status, || format!("GPU {} does not tell its architecture", device))?;
    }
    let what = || {
        let built: Vec<String> =
            listed.images.iter().map(|each| format!("{} for {}", each.kind, each.arch)).collect();
        format!(
            "GPU {} is sm_{}{}, and {} was built as {}",
            device,
            gpu[0],
            gpu[1],
            listed.name,
            built.join(", ")
        )
    };
    let Some(image) = super::super::select(listed.name, gpu[0], gpu[1]) else {
        return check(209, what).map(|_| 0);
    };
    let mut libraries = LIBRARIES.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let (library, mut found) = (libraries.entry((module, image.kind, image.arch)).or_insert(0), 0);
    if *library == 0 {
        let data = image.data_with_nul().as_ptr();
        let status = call!(cuLibraryLoadData(&mut found => *mut usize, data => *const u8,
            0 => usize, 0 => usize, 0 => u32, 0 => usize, 0 => usize, 0 => u32));
        check(status, what)?;
        *library = found;
    }
    let name = format!("{}\0", entry);
    let status =
        call!(cuLibraryGetKernel(&mut found => *mut usize, *library => usize, name.as_ptr() => *const u8));
    check(status, || format!("{} cannot be had. {}", entry, what())).map(|_| found)
}

pub struct Kernel {
    module: usize,
    entry: &'static str,
    /// For each device: its handle there, and the shared bytes that it may use.
    on_devices: Mutex<BTreeMap<i32, (usize, u32)>>,
}

impl Kernel {
    pub const fn new(module: usize, entry: &'static str) -> Self {
        Kernel { module, entry, on_devices: Mutex::new(BTreeMap::new()) }
    }

    fn prepare(&self, shared_bytes: u32) -> Result<usize, Error> {
        let device = current_device()?;
        let mut on_devices = self.on_devices.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let (handle, allowed) = on_devices.entry(device).or_insert((0, 0));
        if *handle == 0 {
            *handle = load(self.module, self.entry, device)?;
        }
        // Not only past 48 KiB, since the kernel's static shared memory counts towards that.
        if shared_bytes > *allowed {
            let status =
                call!(cuKernelSetAttribute(8 => i32, shared_bytes => u32, *handle => usize, device => i32));
            check(status, || format!("{} cannot have {} shared bytes", self.entry, shared_bytes))?;
            *allowed = shared_bytes;
        }
        Ok(*handle)
    }

    pub unsafe fn launch(&self, on: Launch, arguments: &[*const c_void]) -> Result<(), Error> {
        if !super::MESSAGE_.is_empty() {
            let message = format!("{} cannot be launched. {}", self.entry, super::MESSAGE_);
            return Err(Error { status: 209, message });
        }
        let (handle, grid, block) = (self.prepare(on.shared_bytes)?, on.grid, on.block);
        let status = call!(cuLaunchKernel(handle => usize,
            grid[0] => u32, grid[1].max(1) => u32, grid[2].max(1) => u32,
            block[0] => u32, block[1].max(1) => u32, block[2].max(1) => u32,
            on.shared_bytes => u32, on.stream => *mut c_void,
            arguments.as_ptr() => *const *const c_void, 0 => usize));
        check(status, || format!("{} was not launched with {:?}", self.entry, on))
    }
}
