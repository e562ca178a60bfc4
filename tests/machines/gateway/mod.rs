//! `agenthost gateway` over real hosts.

mod calls;
mod etcd;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod network;
mod outages;
mod placement;
mod pool;
mod rig;
mod setup;
