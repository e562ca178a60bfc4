//! SSH, tokens and several machines, played on loopback. What needs sshd is ignored by default: `.ci/run machines` runs it.

#[allow(dead_code, unused_imports, unused_macros, reason = "these tests need only a part of it")]
#[path = "../support/mod.rs"]
mod support;

mod dashboard;
mod gateway;
mod listening;
mod scopes;
mod ssh;
mod sshd;
mod tcp;
mod tokens;
mod workspaces;
