//! Commits what a job did beside its result.

use super::fault::Result;
use super::outbox::post;
use super::queue::QueueTx;
use super::tx::value;
use super::{values, waits};
use crate::store::effects::{Batch, FollowUps};
use crate::store::outbox::{End, Letter};
use crate::store::{Address, Effects};

impl QueueTx<'_> {
    /// Writes the state of `effects`, unless a key that they read has changed.
    pub(super) fn commit(&self, Effects { plugin, reads, writes, version, .. }: &Effects) -> Result<bool> {
        for (key, read) in reads {
            let sql = "SELECT version FROM state WHERE plugin = ? AND key = ?";
            if self.tx.first(sql, (&**plugin, key.as_bytes()), value)?.unwrap_or(0) != read.0 {
                return Ok(false);
            }
        }
        for (key, value) in writes {
            values::write(self.tx, plugin, key, *version, value.as_deref())?;
        }
        Ok(true)
    }

    /// Call it once their parent has let go of its group and its unique key.
    pub(super) fn follow(&mut self, FollowUps { here, posted, wait }: &FollowUps) -> Result<()> {
        for (queue, batch) in posted {
            post(self.tx, &Address(Some(queue.clone())), &Letter::Jobs(batch.clone()))?;
        }
        wait.iter().try_for_each(|wait| waits::start(self.tx, wait))?;
        here.iter().try_for_each(|batch| self.take_in(batch))
    }

    pub(super) fn take_in(&mut self, Batch { link, jobs }: &Batch) -> Result<()> {
        for job in jobs {
            if let (Some(_), Some(link)) = (self.insert(job, link.as_ref())?, link) {
                waits::report(self.tx, link, End::Duplicate)?;
            }
        }
        Ok(())
    }
}
