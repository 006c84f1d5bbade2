//! What a process did, and the journals that carry it between processes. Paths here are absolute.

mod event;
pub mod family;
pub mod journal;
mod seen;
mod text;

pub use event::{
    Event, Expected, File, Function, How, Interpreter, Listing, Module, Reading, Spawn, WriteMode, Writing,
};
pub use seen::{FileUse, Seen};
pub use text::Text;
