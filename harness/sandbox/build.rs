//! Compiles `shim/` into the library that the skipping clock preloads. Cargo cannot yet depend on
//! such an artifact.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=src/clock/page.rs");
    println!("cargo::rerun-if-changed=src/clock/shared.rs");
    println!("cargo::rerun-if-changed=src/view/names.rs");
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    // Under `cargo clippy` the wrapper is clippy, so the shim is linted with the rest.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let mut rustc = Command::new(wrapper.clone().unwrap_or_else(|| variable("RUSTC")));
    rustc.args(wrapper.map(|_| variable("RUSTC")));
    rustc.args(["shim/lib.rs", "--crate-name=atmostonce_clock"]);
    rustc.args(["--crate-type=cdylib", "--edition=2024", "-Cpanic=abort"]);
    rustc.args(["-Copt-level=2", "-Clto", "-Cstrip=symbols"]);
    rustc.arg("-Ctarget-feature=-crt-static");
    // `pthread_cancel` unwinds through the waits.
    rustc.arg("-Cforce-unwind-tables=yes");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg("--target").arg(variable("TARGET"));
    let library = PathBuf::from(variable("OUT_DIR")).join("shim.so");
    let status = rustc.arg("-o").arg(library).status().expect("rustc starts");
    assert!(status.success(), "the clock's shim does not compile");
}
