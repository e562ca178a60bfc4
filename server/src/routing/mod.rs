//! UI sessions, background processes, and who may hear what.

mod background;
mod inbox;
mod matcher;
mod output;
mod processes;
mod router;
mod sessions;
#[cfg(test)]
mod tests;

pub use self::{
    background::{PROCESS_VAR, ProcessRequest},
    inbox::{Event, EventKind},
    processes::{ProcessCharter, ProcessRecord, Processes},
    router::{Address, Router, SessionRecord},
    sessions::{Delivery, News},
};
