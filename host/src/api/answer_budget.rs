//! Bounds the bytes of the answers that callers have yet to read.
//!
//! Answers come in three sizes, so that large ones cannot keep out smaller ones. A small answer is not counted, since the
//! limit on connections bounds those. Medium and large answers each have a pool of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(super) const MAX_SMALL_ANSWER: usize = 16 << 10;
const MAX_MEDIUM_ANSWER: usize = 1 << 20;
/// Medium answers get the budget divided by this, and large ones the rest.
const MEDIUM_DIVISOR: usize = 4;
/// While another answer needs the room, a caller has this long to read its own, and a second more for each MiB.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// How often an answer that waits for room looks for callers who are past that time.
const OVERDUE_CHECK_PERIOD: Duration = Duration::from_millis(500);

/// Closes the connection on which a request came. The server puts one in each request's extensions.
#[derive(Clone, Default)]
pub(super) struct Disconnect(pub CancellationToken);

pub(super) struct AnswerBudget {
    pub bytes: usize,
    medium: Arc<Pool>,
    large: Arc<Pool>,
}

struct Pool {
    bytes: usize,
    /// One permit for each byte.
    permits: Arc<Semaphore>,
    /// The connection of each answer that is being sent, by when it should have been read. The number keeps keys apart.
    unread: Mutex<BTreeMap<(Instant, u64), Disconnect>>,
    next_number: AtomicU64,
}

/// A share of the budget, which is given back when this is dropped. The default is enough for a small answer.
#[derive(Default)]
pub(super) struct Room(Option<(Arc<Pool>, OwnedSemaphorePermit)>);

impl AnswerBudget {
    pub fn new(bytes: usize) -> Self {
        let medium = bytes / MEDIUM_DIVISOR;
        Self { bytes, medium: Pool::new(medium), large: Pool::new(bytes - medium) }
    }

    /// Room for `size` bytes, or None if there is none just now. That is `held`, if it is enough.
    pub fn try_take(&self, size: usize, held: Room) -> Option<Room> {
        let Some(pool) = self.pool_for(size) else { return Some(held) };
        let wanted = pool.permits_for(size);
        if held.0.as_ref().is_some_and(|(_, permits)| permits.num_permits() >= wanted as usize) {
            return Some(held);
        }
        drop(held);
        let permits = pool.permits.clone().try_acquire_many_owned(wanted).inspect_err(|_| pool.disconnect_overdue());
        Some(Room(Some((pool.clone(), permits.ok()?))))
    }

    /// Waits for room for `size` bytes, behind those who asked earlier.
    pub async fn take(&self, size: usize) -> Room {
        let Some(pool) = self.pool_for(size) else { return Room::default() };
        let mut acquire = std::pin::pin!(pool.permits.clone().acquire_many_owned(pool.permits_for(size)));
        loop {
            match tokio::time::timeout(OVERDUE_CHECK_PERIOD, &mut acquire).await {
                Ok(permits) => return Room(Some((pool.clone(), permits.expect("the semaphore is never closed")))),
                Err(_) => pool.disconnect_overdue(),
            }
        }
    }

    fn pool_for(&self, size: usize) -> Option<&Arc<Pool>> {
        (size > MAX_SMALL_ANSWER).then_some(if size > MAX_MEDIUM_ANSWER { &self.large } else { &self.medium })
    }
}

impl Pool {
    fn new(bytes: usize) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(bytes));
        Arc::new(Self { bytes, permits, unread: Mutex::default(), next_number: AtomicU64::new(0) })
    }

    /// An answer that is larger than the pool takes all of it, so that it can still be sent.
    fn permits_for(&self, size: usize) -> u32 {
        size.min(self.bytes) as u32
    }

    fn disconnect_overdue(&self) {
        self.unread.lock().range(..(Instant::now(), 0)).for_each(|(_, connection)| connection.0.cancel());
    }
}

impl Room {
    /// Gives `answer` back as bytes that keep their part of this room until they are sent, or their connection closes.
    pub fn fill(self, answer: Bytes, connection: &Disconnect) -> Bytes {
        let Some((pool, mut permits)) = self.0 else { return answer };
        drop(permits.split(permits.num_permits().saturating_sub(answer.len())));
        let due = Instant::now() + READ_TIMEOUT + Duration::from_secs(answer.len() as u64 >> 20);
        let key = (due, pool.next_number.fetch_add(1, Relaxed));
        pool.unread.lock().insert(key, connection.clone());
        Bytes::from_owner(UnreadAnswer { answer, pool, key, _permits: permits })
    }
}

struct UnreadAnswer {
    answer: Bytes,
    pool: Arc<Pool>,
    key: (Instant, u64),
    _permits: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for UnreadAnswer {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

impl Drop for UnreadAnswer {
    fn drop(&mut self) {
        self.pool.unread.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn an_answer_keeps_its_room_until_it_is_dropped_and_leaves_room_for_smaller_ones() {
        let budget = AnswerBudget::new(8 * MIB);
        let has_room = |size| budget.try_take(size, Room::default()).is_some();
        let room = budget.try_take(100 * MIB, Room::default()).unwrap();
        assert!(!has_room(2 * MIB) && has_room(MIB) && has_room(1));
        let answer = room.fill(vec![0; 4 * MIB].into(), &Disconnect::default());
        assert!(has_room(2 * MIB) && !has_room(2 * MIB + 1));
        drop(answer);
        assert!(has_room(6 * MIB) && budget.large.unread.lock().is_empty());
    }
}
