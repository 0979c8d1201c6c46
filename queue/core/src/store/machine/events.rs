//! The log of events: a ring of numbered batches, which is written only while somebody follows it.

use std::ops::Bound;
use std::time::Duration;

use super::{EventsRow, ListenerRow, Scan, Transaction};
use crate::Result;
use crate::cluster::Event;
use crate::store::codec::{decode_document, encode_document};
use crate::store::request::{EventCursor, KEPT_EVENT_BATCHES, MAX_REQUEST_BYTES, Notification};

impl Transaction<'_> {
    pub fn listen(&mut self, period: Duration) -> Result<EventCursor> {
        let ListenerRow { until } = self.listener_unless_importing()?;
        if until <= self.now {
            // Nodes learn of a listener from the reply to a heartbeat. This makes them send one now.
            self.notify(Notification::Cluster);
        }
        self.write((), ListenerRow { until: until.max(self.now + period) })?;
        Ok(EventCursor(self.last_events_number()?.cast_unsigned()))
    }

    pub fn publish(&mut self, events: &[Event]) -> Result<()> {
        let (number, row) = (self.last_events_number()? + 1, EventsRow { events: encode_document(&events).into() });
        self.write_all(vec![(number - KEPT_EVENT_BATCHES as i64, None), (number, Some(row))])?;
        self.notify(Notification::Events);
        Ok(())
    }

    pub fn events(&mut self, after: EventCursor) -> Result<Vec<(EventCursor, Vec<Event>)>> {
        let from = Bound::Excluded(i64::try_from(after.0).unwrap_or(i64::MAX));
        let rows = self.scan::<EventsRow>(Scan { from, max_bytes: MAX_REQUEST_BYTES, ..Scan::of(..) })?.into_iter();
        rows.map(|(number, row)| Ok((EventCursor(number.cast_unsigned()), decode_document(&row.events)?))).collect()
    }

    pub(super) fn is_listened_to(&mut self) -> Result<bool> {
        Ok(self.listener_unless_importing()?.until > self.now)
    }

    /// The newest batch is never deleted, so numbers are consecutive.
    fn last_events_number(&mut self) -> Result<i64> {
        let newest = self.scan::<EventsRow>(Scan { descending: true, max_rows: 1, ..Scan::of(..) })?;
        Ok(newest.first().map_or(0, |(number, _)| *number))
    }
}
