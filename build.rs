//! The binary is also the hook, which starts on every tool call of every agent.

use std::env;

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);
    // At a fixed address the loader has no 30,000 pointers to patch, which is a third of a hook's cost.
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && env::var_os("AGENTHOST_PIE").is_none()
    {
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
    println!("cargo:rerun-if-env-changed=AGENTHOST_PIE");
}
