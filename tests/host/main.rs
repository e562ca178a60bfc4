//! Black-box tests of the real binary. They share one test binary, so that linking stays cheap.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod acp;
mod automation;
mod bad_input;
mod config;
mod costly_screens;
mod disposal;
mod doctor;
mod external;
mod hibernation;
mod history;
mod identity;
mod launching;
mod leaks;
mod limits;
mod markers;
mod observability;
mod own_terminals;
mod recovery;
mod removal;
mod resuming;
mod reuse;
mod routing;
mod serving;
mod settings;
mod shells;
mod stuck;
mod terminals;
mod turns;
mod viewers;
mod watching;
mod web;
mod wire;
