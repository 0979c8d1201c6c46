//! An import's answer as a recording holds it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmtime::component::Resource;

use crate::capability::Error;
use crate::capability::bindings::thallo::plugin::calls::{Download, Reply};
use crate::capability::bindings::thallo::plugin::http::Response;
use crate::capability::bindings::thallo::plugin::redis::Item;
use crate::capability::bindings::thallo::plugin::sql::{Rows, Transaction};
use crate::capability::bindings::thallo::plugin::sql_once::Begun;
use crate::capability::bindings::thallo::plugin::streams::{StreamError, TlsSession};

pub trait Answer: Sized {
    type Stored: Serialize + DeserializeOwned;

    fn to_stored(&self) -> Self::Stored;
    fn from_stored(stored: Self::Stored) -> Self;
}

macro_rules! stored_as_they_are {
    ($($type:ty),*) => {$(
        impl Answer for $type {
            type Stored = Self;

            fn to_stored(&self) -> Self {
                Clone::clone(self)
            }

            fn from_stored(stored: Self) -> Self {
                stored
            }
        }
    )*};
}

stored_as_they_are!((), bool, u32, u64, Vec<u8>, Response, Rows, Vec<Item>, Option<TlsSession>, Error, StreamError);

impl<T: Answer, E: Answer> Answer for Result<T, E> {
    type Stored = Result<T::Stored, E::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.as_ref().map(T::to_stored).map_err(E::to_stored)
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.map(T::from_stored).map_err(E::from_stored)
    }
}

impl Answer for Resource<Transaction> {
    type Stored = u32;

    fn to_stored(&self) -> u32 {
        self.rep()
    }

    fn from_stored(number: u32) -> Self {
        Self::new_own(number)
    }
}

impl Answer for Begun {
    /// The transaction's number, or else the saved result.
    type Stored = Result<u32, Vec<u8>>;

    fn to_stored(&self) -> Self::Stored {
        match self {
            Self::Open(transaction) => Ok(transaction.to_stored()),
            Self::Saved(result) => Err(result.clone()),
        }
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.map_or_else(Self::Saved, |number| Self::Open(Resource::from_stored(number)))
    }
}

/// The order of the variants is part of a recording's format.
#[derive(Serialize, Deserialize)]
pub enum StoredReply {
    Http(Response),
    Download(Response, u32, bool),
    Query(Rows),
    Execute(u64),
    Begin(u32),
    Commit,
    Redis(Vec<Item>),
}

impl Answer for Reply {
    type Stored = StoredReply;

    fn to_stored(&self) -> StoredReply {
        match self {
            Self::Http(response) => StoredReply::Http(response.clone()),
            Self::Download(Download { head, body, redirected }) => {
                StoredReply::Download(head.clone(), *body, *redirected)
            }
            Self::Query(rows) => StoredReply::Query(rows.clone()),
            Self::Execute(count) => StoredReply::Execute(*count),
            Self::Begin(transaction) => StoredReply::Begin(transaction.to_stored()),
            Self::Commit => StoredReply::Commit,
            Self::Redis(items) => StoredReply::Redis(items.clone()),
        }
    }

    fn from_stored(stored: StoredReply) -> Self {
        match stored {
            StoredReply::Http(response) => Self::Http(response),
            StoredReply::Download(head, body, redirected) => Self::Download(Download { head, body, redirected }),
            StoredReply::Query(rows) => Self::Query(rows),
            StoredReply::Execute(count) => Self::Execute(count),
            StoredReply::Begin(number) => Self::Begin(Resource::from_stored(number)),
            StoredReply::Commit => Self::Commit,
            StoredReply::Redis(items) => Self::Redis(items),
        }
    }
}
