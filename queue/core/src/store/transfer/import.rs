//! Checks an export, and imports it into an empty store.
//!
//! The store keeps the file's digest and the number of batches that it has, and refuses nodes and producers until the
//! last. Each batch is stored in one transaction together with that number, so an import goes on where it was killed.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::batch::Batch;
use super::file::{Reader, blocking, cannot_read};
use super::summary::Summary;
use crate::job::Digest;
use crate::store::handle::{Backend, Store, run};
use crate::store::machine::{Access, Lock};
use crate::{Error, Result};

/// Reads a whole export. It fails if the file is cut short or damaged, or is of a newer format.
pub async fn check(path: &Path) -> Result<Summary> {
    let path = path.to_owned();
    blocking(move || CheckedFile::open(&path)).await.map(|file| file.summary)
}

/// Checks an export, and then stores all that it holds. The store must be empty, or hold an unfinished import of the
/// same file.
///
/// Open the store with [`Store::open_lazily`], since [`Store::open`] refuses one with an unfinished import.
pub async fn import(store: &Store, path: &Path) -> Result<Summary> {
    let path = path.to_owned();
    let file = blocking(move || CheckedFile::open(&path)).await?;
    let imported = begin(store, file.digest).await.map_err(|error| match error {
        Error::Full(why) => Error::Refused(why),
        error => error,
    })?;
    import_rest(store, file, imported).await.map_err(|error| {
        let explain = |why| format!("{why}. The import has not finished; run it again to go on where it stopped");
        match error {
            Error::Unavailable(why) => Error::Unavailable(explain(why)),
            Error::Refused(why) | Error::Full(why) => Error::Refused(explain(why)),
            error => error,
        }
    })
}

/// An export that has been read to its end. It stays open, so that its path cannot come to name another file.
struct CheckedFile {
    file: File,
    name: String,
    digest: Digest,
    summary: Summary,
}

impl CheckedFile {
    fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let failed = |error: io::Error| cannot_read(&name, &error);
        if !path.metadata().map_err(failed)?.is_file() {
            return Err(Error::Config(format!(
                "{name} is not a regular file: an export is checked before it is imported, so save it to a file first"
            )));
        }
        let mut file = File::open(path).map_err(failed)?;
        let mut reader = Reader::new(&file, &name)?;
        while reader.next_batch()?.is_some() {}
        let (summary, mut hash) = (reader.summary(), Sha256::new());
        file.rewind().and_then(|()| io::copy(&mut file, &mut hash)).and_then(|_| file.rewind()).map_err(failed)?;
        Ok(Self { file, name, digest: Digest(hash.finalize().into()), summary })
    }
}

/// Stores the batches after the first `imported`, and opens the store to nodes and producers.
async fn import_rest(store: &Store, file: CheckedFile, imported: u64) -> Result<Summary> {
    let CheckedFile { file, name, digest, summary } = file;
    let mut reader = blocking(move || Reader::new(file, &name)).await?;
    let mut number = 0;
    loop {
        let batch;
        (batch, reader) = blocking(move || Ok((reader.next_batch()?, reader))).await?;
        match batch {
            Some(_) if number < imported => {}
            Some(batch) => store_batch(store, digest, number, batch).await?,
            None => return finish(store, digest, number).await.map(|()| summary),
        }
        number += 1;
    }
}

/// Gives how many batches of the file the store has already.
async fn begin(store: &Store, file: Digest) -> Result<u64> {
    match &store.backend {
        Backend::Machine(adapter) => run(adapter, Access::Write(Lock::Cluster), move |tx| tx.begin_import(file)).await,
        #[cfg(feature = "redis")]
        Backend::Redis(redis) => redis.begin_import(file).await,
    }
}

async fn store_batch(store: &Store, file: Digest, number: u64, batch: Batch) -> Result<()> {
    match &store.backend {
        Backend::Machine(adapter) => {
            let access = match &batch {
                Batch::Cluster(_) => Access::Write(Lock::Cluster),
                Batch::Jobs(queue, _)
                | Batch::GroupMembers(queue, _)
                | Batch::Groups(queue, _)
                | Batch::Tenants(queue, _)
                | Batch::Cancellations(queue, _) => Access::Accept(Lock::Queue(queue.clone())),
                _ => Access::Accept(Lock::Shared),
            };
            run(adapter, access, move |tx| tx.import_batch(file, number, batch)).await
        }
        #[cfg(feature = "redis")]
        Backend::Redis(redis) => redis.import_batch(file, number, batch).await,
    }
}

async fn finish(store: &Store, file: Digest, batches: u64) -> Result<()> {
    match &store.backend {
        Backend::Machine(adapter) => {
            run(adapter, Access::Accept(Lock::Shared), move |tx| tx.finish_import(file, batches)).await
        }
        #[cfg(feature = "redis")]
        Backend::Redis(redis) => redis.finish_import(file, batches).await,
    }
}
