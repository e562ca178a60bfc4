//! Several machines, played on loopback. What needs sshd is ignored by default: `.ci/run machines` runs it.

#[allow(dead_code, unused_imports, unused_macros, reason = "these tests need only a part of it")]
#[path = "../support/mod.rs"]
mod support;

mod ssh;
mod sshd;
