//! Records what an attempt gets from its node, and gives that back in a replay.
//!
//! A recorded attempt runs in a new instance, since what earlier jobs left in a warm one could not be repeated.

mod call_text;
mod clocks;
mod folders;
mod format;
mod recorder;
mod replayed_clock;
mod replayer;
mod settings;
mod tape;

pub use self::call_text::CallText;
pub use self::folders::FileUse;
pub use self::format::{Clock, Recording};
pub use self::replayer::{Halt, Replayed};
pub use self::tape::{Pending, Tape};
