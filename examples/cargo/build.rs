//! Runs SCons. It prints the lines for cargo, so this file never needs an upgrade.

fn main() {
    let help = "If scons or scons_nvcc is missing, run `pip install PATH` on a checkout of scons-nvcc, or \
        `pip install git+URL`. Then put scons on PATH, or name it in SCONS.";
    let program = std::env::var("SCONS").unwrap_or_else(|_| "scons".into());
    println!("cargo:rerun-if-env-changed=SCONS");
    let status = std::process::Command::new(&program)
        .args(["-Q", "-j", &std::env::var("NUM_JOBS").unwrap()])
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .status()
        .unwrap_or_else(|error| panic!("Cannot run {}: {}. {}", program, error, help));
    assert!(status.success(), "SCons failed. {}", help);
}
