//! The plugin's keys and values.

use std::marker::PhantomData;

use super::{decode, encode};
use crate::{Context, Decode, Encode, HostError, sys};

impl Context {
    /// The plugin's keys and values.
    pub fn state(&self) -> State<'_> {
        State(PhantomData)
    }
}

/// The plugin's keys and values, as JSON unless wrapped in [`Bincode`](crate::Bincode) or [`Raw`](crate::Raw).
///
/// Writes commit with the job's success. If a key that the job read has changed by then, the job
/// runs again instead, with no attempt spent.
#[derive(Clone, Copy, Debug)]
pub struct State<'a>(PhantomData<&'a Context>);

impl State<'_> {
    /// Reads a key. A job sees its own writes. Refused inside a step.
    pub fn get<T: Decode>(&self, key: &str) -> Result<Option<T>, HostError> {
        sys::state::get(key)?.map(|bytes| decode(bytes, format_args!("the state at {key:?}"))).transpose()
    }

    /// Writes a key. Refused inside a step.
    pub fn set(&self, key: &str, value: impl Encode) -> Result<(), HostError> {
        sys::state::set(key, &encode(value, format_args!("the state for {key:?}"))?)
    }

    /// Removes a key, if it is there. Refused inside a step.
    pub fn delete(&self, key: &str) -> Result<(), HostError> {
        sys::state::delete(key)
    }
}
