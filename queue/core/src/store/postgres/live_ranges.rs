//! The parts of the position index that may hold a queue's jobs.
//!
//! Each move of a run leaves a dead entry in the index. While an older transaction is open, PostgreSQL must keep those,
//! and a search from the start of a substate would pass every run that has been there since. So each queue's row lists
//! a few ranges of sort keys that together cover its jobs, and searches look only inside them. A write adds its
//! position, and a search removes the stretches in which it has found nothing.

use serde::{Deserialize, Serialize};

use crate::store::codec::{decode_record, encode_record};
use crate::store::columns::{Bind, Binder, Read, Reader, Value};
use crate::store::machine::{JobQuery, SortKey, Substate, SubstateCounts};

/// For each substate. It is enough for a few priorities, and for jobs that were put back at the front.
const MAX_RANGES: usize = 6;

/// A [`SortKey`] as one number with the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Point(u128);

/// Flipping these bits makes the two signed halves sort as unsigned ones.
const SIGN_BITS: u128 = 1 << 127 | 1 << 63;

impl Point {
    pub fn after(self, count: usize) -> Self {
        Self(self.0.saturating_add(count as u128))
    }
}

impl From<SortKey> for Point {
    fn from(SortKey { rank, order }: SortKey) -> Self {
        Self((u128::from(rank.cast_unsigned()) << 64 | u128::from(order.cast_unsigned())) ^ SIGN_BITS)
    }
}

impl From<Point> for SortKey {
    fn from(Point(number): Point) -> Self {
        Self { rank: ((number ^ SIGN_BITS) >> 64) as i64, order: (number ^ SIGN_BITS) as i64 }
    }
}

/// Both ends are included.
pub(super) type Range = (Point, Point);

/// For each substate, ranges in ascending order that do not touch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LiveRanges([Vec<Range>; Substate::ALL.len()]);

impl Default for LiveRanges {
    /// For a queue whose jobs may be anywhere.
    fn default() -> Self {
        Self(std::array::from_fn(|_| vec![(Point(0), Point(u128::MAX))]))
    }
}

impl LiveRanges {
    /// The parts of the query's range that may hold jobs, in the query's direction.
    pub fn within(&self, query: &JobQuery) -> Vec<Range> {
        let (first, last) = (Point::from(query.first), Point::from(query.last));
        let parts = self.0[query.substate as usize].iter().map(|(from, to)| (first.max(*from), last.min(*to)));
        let parts = parts.filter(|(from, to)| from <= to);
        if query.descending { parts.rev().collect() } else { parts.collect() }
    }

    pub fn add(&mut self, runs: impl IntoIterator<Item = (Substate, SortKey, SortKey)>) {
        for (substate, first, last) in runs {
            self.0[substate as usize].push((first.into(), last.into()));
        }
        self.0.iter_mut().for_each(merge);
    }

    /// Takes what an ascending query has shown. `first_found` is the sort key of the first job that it selected.
    pub fn narrow(&mut self, query: &JobQuery, first_found: Option<SortKey>) {
        let (Point(first), Point(last)) = (query.first.into(), query.last.into());
        let resume_at = first_found.map_or(last.checked_add(1), |found| Some(Point::from(found).0));
        let ranges = &mut self.0[query.substate as usize];
        let remainders = ranges.iter().flat_map(|&(from, to)| {
            let before = first.checked_sub(1).map(|end| (from, to.min(Point(end))));
            [before, resume_at.map(|start| (from.max(Point(start)), to))]
        });
        *ranges = remainders.flatten().filter(|(from, to)| from <= to).collect();
        merge(ranges);
    }

    pub fn clear_empty_substates(&mut self, SubstateCounts(counts): &SubstateCounts) {
        self.0.iter_mut().zip(counts).filter(|(_, count)| **count == 0).for_each(|(ranges, _)| ranges.clear());
    }
}

/// Sorts the ranges and joins those that touch. If too many are left, it joins them across their narrowest gaps.
fn merge(ranges: &mut Vec<Range>) {
    let join = |ranges: &mut Vec<Range>, widest_gap: u128| {
        ranges.dedup_by(|(from, to), (_, end)| {
            let joins = from.0.saturating_sub(end.0) <= widest_gap;
            if joins {
                *end = (*end).max(*to);
            }
            joins
        });
    };
    ranges.sort_unstable();
    join(ranges, 1);
    if let Some(excess) = ranges.len().checked_sub(MAX_RANGES + 1) {
        let mut gaps: Vec<_> = ranges.windows(2).map(|pair| pair[1].0.0 - pair[0].1.0).collect();
        join(ranges, *gaps.select_nth_unstable(excess).1);
    }
}

impl Bind for Point {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        binder.push(Value::Bytes(&self.0.to_be_bytes()))
    }
}

impl Read for Point {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        Ok(Self(u128::from_be_bytes(reader.bytes()?.try_into().map_err(|_| super::statement::unexpected())?)))
    }
}

impl Bind for LiveRanges {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        binder.push(Value::Bytes(&encode_record(self)))
    }
}

impl Read for LiveRanges {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        Ok(decode_record(reader.bytes()?)?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::store::machine::QueueKey;

    fn query(first: SortKey, last: SortKey) -> JobQuery {
        JobQuery { queue: QueueKey(1), substate: Substate::Claimable, first, last, descending: false, limit: 1 }
    }

    fn sort_key() -> impl Strategy<Value = SortKey> {
        let number = || prop_oneof![8 => -6..6_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX)];
        (number(), number()).prop_map(|(rank, order)| SortKey { rank, order })
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_point_sorts_as_its_sort_key_does(one in sort_key(), other in sort_key()) {
            prop_assert_eq!(Point::from(one).cmp(&other.into()), one.cmp(&other));
            prop_assert_eq!(SortKey::from(Point::from(one)), one);
        }

        #[test]
        fn the_ranges_cover_every_job_whatever_is_added_and_claimed(
            steps in prop::collection::vec((any::<bool>(), sort_key(), sort_key()), 1..200),
        ) {
            let (mut ranges, mut jobs) = (LiveRanges::default(), BTreeSet::new());
            for (adds, one, other) in steps {
                if adds {
                    jobs.extend([one, other]);
                    ranges.add([one, other].map(|key| (Substate::Claimable, key, key)));
                } else {
                    let claimed = jobs.iter().find(|key| (one..=other).contains(key)).copied();
                    ranges.narrow(&query(one, other), claimed);
                    jobs.retain(|key| Some(*key) != claimed);
                }
                prop_assert!(jobs.iter().all(|key| ranges.within(&query(*key, *key)).len() == 1));
                prop_assert!(ranges.0.iter().all(|ranges| ranges.len() <= MAX_RANGES));
            }
        }
    }

    #[test]
    fn a_job_at_the_front_or_of_a_higher_priority_does_not_reopen_what_was_claimed() {
        let at = |rank, order| SortKey { rank, order };
        let (mut ranges, all) = (LiveRanges::default(), query(at(i64::MIN, i64::MIN), at(i64::MAX, i64::MAX)));
        ranges.narrow(&all, Some(at(0, 1000)));
        ranges.add([at(0, -2000), at(-5, 2001)].map(|key| (Substate::Claimable, key, key)));
        assert_eq!(ranges.within(&all).len(), 3);
        assert_eq!(ranges.within(&query(at(0, -1999), at(0, 999))), []);
    }
}
