//! What lets agents outlive the host: the keeper, the checkpoint, the hook spool, and the next host's adoption.

mod adoption;
mod checkpoint;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod handover;
mod keeper;
mod last_start;
mod records;
pub mod spool;
mod store;
mod tape;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::{
    checkpoint::{Checkpoint, Unsaved},
    handover::{CHECK_PASSED, Ending, stop_keeper},
    keeper::{Child, Exit, Keeper, Spawn, keep},
    last_start::LastStart,
    store::{Loaded, Store},
    tape::{Tape, TapeReader},
};
use crate::{host::Charter, routing::ProcessCharter};

/// What the keeper holds beside each process, so that it can be adopted even without a checkpoint.
#[derive(Serialize, Deserialize)]
pub enum Label {
    #[serde(rename = "terminal/1")]
    Terminal(Arc<Charter>),
    #[serde(rename = "process/1")]
    Process(Arc<ProcessCharter>),
}

impl Label {
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}
