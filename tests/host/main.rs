//! Black-box tests of the real binary. They share one test binary, so that linking stays cheap.

#[path = "../support/mod.rs"]
mod support;

mod launching;
mod turns;
mod viewers;
mod web;
