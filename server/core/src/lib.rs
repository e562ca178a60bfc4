//! What the host knows, and the rules by which that changes.
//!
//! An input and a time go into [`State::change`], and effects come out for the host to run. Nothing here reads a
//! clock, a file or a process, so any race can be played as a table in a test.

mod bindings;
mod error;
mod ids;
mod limits;
mod policy;
mod process;
mod questions;
mod remarks;
mod routing;
mod screen;
mod spec;
mod state;
mod text;
mod time;
mod tracked;
mod turns;

pub use self::{
    bindings::*, error::*, ids::*, limits::*, policy::*, process::*, questions::*, remarks::*, routing::*, screen::*,
    spec::*, state::*, text::*, time::*, tracked::*, turns::*,
};
