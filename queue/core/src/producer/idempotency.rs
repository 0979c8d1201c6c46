//! Stores a caller's jobs once, however often the caller sends them and to whichever node.
//!
//! A store already remembers its answer to each request for a while, under the request's id. Here that id comes from
//! the caller's key, so a resend through another node meets the same answer. The answer lists only duplicates. So that
//! a resend also gets the ids that were made for the first sending, those ids all derive from one seed, which the store
//! keeps too.

use std::time::Duration;

use sha2::{Digest as _, Sha256};
use ulid::Ulid;

use super::destination::{conclude, receipts, store_request};
use super::outlet::requests;
use super::{Producer, Receipt};
use crate::job::{JobId, NewJob};
use crate::store::Enqueue;
use crate::{Error, Result};

/// How long a store that cannot be reached is tried. A caller with a key sends again by itself, and should learn the
/// cause before its own timeout makes it blame the node.
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// One sending of a request that its caller may send again.
pub struct Submission {
    /// Hashes of the caller's key and of the request's body.
    key: u128,
    body: u128,
    seed: Ulid,
}

/// The key was used a short while ago for other jobs.
#[derive(Debug)]
pub struct KeyReused;

impl Submission {
    /// `key` is the caller's name for the request, and `body` is the same in each resend.
    pub fn new(key: &str, body: &[u8]) -> Self {
        Self { key: hash(&[key.as_bytes()]), body: hash(&[body]), seed: Ulid::generate() }
    }

    /// The id to give the job at `position`, if the caller has given it none.
    pub fn job_id(&self, position: usize) -> JobId {
        job_id(self.seed, position)
    }
}

impl Producer {
    /// Stores jobs as [`send_all`](super::Publisher::send_all) does. A resend stores only what the earlier sendings did not,
    /// and gets the receipts that they got.
    pub async fn submit(&self, submission: &Submission, jobs: Vec<NewJob>) -> Result<Result<Vec<Receipt>, KeyReused>> {
        let mut all = Vec::with_capacity(jobs.len());
        for (number, (queue, run)) in requests(jobs).into_iter().enumerate() {
            let (positions, jobs): (Vec<_>, Vec<_>) = run.into_iter().unzip();
            // The count shows a resend that is split at other places, which would otherwise skip or repeat jobs.
            let contents = format!("{:x} {}", submission.body, jobs.len());
            let id = format!("key-{:x}-{number}", submission.key).parse()?;
            let memo = format!("{contents} {}", submission.seed);
            let make = |now| Enqueue { id, memo, ..Enqueue::new(queue.clone(), jobs, now) };
            let (request, enqueued) = store_request(&self.shards, &queue, RETRY_PERIOD, make).await?;
            if enqueued.memo == request.memo {
                all.extend(positions.into_iter().zip(conclude(&self.shards, &request, enqueued).await));
                continue;
            }
            let (first_contents, first_seed) = read_memo(&enqueued.memo)?;
            if first_contents != contents {
                return Ok(Err(KeyReused));
            }
            for (position, mut receipt) in positions.into_iter().zip(receipts(&request, &enqueued)) {
                if receipt.id == submission.job_id(position) {
                    receipt.id = job_id(first_seed, position);
                }
                all.push((position, receipt));
            }
        }
        all.sort_by_key(|(position, _)| *position);
        Ok(Ok(all.into_iter().map(|(_, receipt)| receipt).collect()))
    }
}

fn read_memo(memo: &str) -> Result<(&str, Ulid)> {
    let read = memo.rsplit_once(' ').and_then(|(contents, seed)| Some((contents, seed.parse().ok()?)));
    read.ok_or_else(|| Error::Unreadable("the store's record of this Idempotency-Key is damaged".into()))
}

/// A ULID of the seed's time. Its random part is a hash, so that one job's id does not reveal its neighbours'.
fn job_id(seed: Ulid, position: usize) -> JobId {
    let random = hash(&[&seed.to_bytes(), &(position as u64).to_be_bytes()]);
    JobId::from_ulid(Ulid::from_parts(seed.timestamp_ms(), random))
}

fn hash(parts: &[&[u8]]) -> u128 {
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest[..16].iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
}
