//! What a [`Context`](crate::Context) offers beyond its job: one file for each capability.

mod call;
mod child;
mod children;
mod follow_ups;
pub mod http;
pub mod net;
mod new_job;
pub mod redis;
mod signals;
pub mod sql;
mod state;
mod steps;
mod time;

use std::fmt::Arguments;

pub use call::Call;
pub use child::{Child, ChildError, ChildState};
pub use children::Results;
pub use follow_ups::Ends;
pub use new_job::{Exclusive, NewJob};
pub use state::State;

use crate::{Decode, Encode, HostError};

fn encode(value: impl Encode, what: Arguments) -> Result<Vec<u8>, HostError> {
    value.encode().map_err(|why| HostError::Invalid(format!("{what} does not encode: {why}")))
}

fn decode<T: Decode>(bytes: Vec<u8>, what: Arguments) -> Result<T, HostError> {
    T::decode(bytes).map_err(|why| HostError::Invalid(format!("{what} does not decode: {why}")))
}
