//! Commands on the servers of the plugin's `redis` table.
//!
//! ```
//! # use thallo_sdk::{Context, Result};
//! fn hit(ctx: &Context, page: String) -> Result<Option<i64>> {
//!     Ok(ctx.redis("cache").command(["HINCRBY", "hits", &page, "1"])?.as_integer())
//! }
//! ```

use std::marker::PhantomData;

use super::call;
use crate::sys::calls;
use crate::{Async, AsyncContext, Blocking, Call, Context, HostError, sys};

impl Context {
    /// The server with this name in the plugin's `redis` table.
    pub fn redis<'a>(&'a self, name: &'a str) -> Server<'a> {
        Server(name, PhantomData)
    }
}

impl AsyncContext {
    /// The server with this name in the plugin's `redis` table. Its commands run in the order they are started.
    pub fn redis<'a>(&'a self, name: &'a str) -> Server<'a, Async> {
        Server(name, PhantomData)
    }
}

/// A Redis server.
#[derive(Clone, Copy, Debug)]
pub struct Server<'a, Mode = Blocking>(&'a str, PhantomData<Mode>);

impl Server<'_> {
    /// Sends one command. Each word is one argument, whatever it holds.
    pub fn command(&self, words: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Reply, HostError> {
        sys::redis(self.0, &copy(words))
    }
}

impl<'a> Server<'a, Async> {
    /// Sends one command. Each word is one argument, whatever it holds.
    pub fn command(&self, words: impl IntoIterator<Item: AsRef<[u8]>>) -> Call<'a, Reply> {
        let (server, words) = (self.0, copy(words));
        let pick = |reply| if let calls::Reply::Redis(reply) = reply { Some(calls::redis_reply(reply)) } else { None };
        Box::pin(async move { call::finish(calls::start_redis(server, &words), pick).await })
    }
}

fn copy(words: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    words.into_iter().map(|word| word.as_ref().to_vec()).collect()
}

/// What a server answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reply {
    /// No value.
    Nil,
    /// A number.
    Integer(i64),
    /// A string, or a status such as `OK`.
    Bytes(Vec<u8>),
    /// A list. A map comes as its keys and values in turn.
    Array(Vec<Reply>),
}

impl Reply {
    /// A string that is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Bytes(bytes) = self { std::str::from_utf8(bytes).ok() } else { None }
    }

    /// A number, or a string that spells one, as `GET` gives for a counter.
    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { self.as_str()?.parse().ok() }
    }

    /// A list's elements.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }
}
