//! Keeps the schedules that are made at run time, with an index by their next runs. Nodes work out the ticks.

use std::ops::Bound;

use super::cache::Cache;
use super::{DueSchedule, Scan, ScheduleRow, Transaction};
use crate::Result;
use crate::job::ScheduleName;
use crate::store::request::{
    DueCursor, DueSchedules, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, Notification, ScheduleSwap, StoredSchedule,
};

impl Transaction<'_> {
    pub fn load_schedule(&mut self, name: &ScheduleName) -> Result<Option<StoredSchedule>> {
        self.read::<ScheduleRow>(name.to_string())?.map(|row| stored((name.to_string(), row))).transpose()
    }

    pub fn list_schedules(&mut self, prefix: &str, after: Option<ScheduleName>) -> Result<Vec<StoredSchedule>> {
        let after = after.map(|name| name.to_string()).filter(|name| **name >= *prefix);
        let from = after.map_or_else(|| Bound::Included(prefix.to_owned()), Bound::Excluded);
        let page = Scan { from, max_rows: MAX_REQUEST_JOBS, max_bytes: MAX_REQUEST_BYTES, ..Scan::of(..) };
        self.scan::<ScheduleRow>(page)?
            .into_iter()
            .take_while(|(name, _)| name.starts_with(prefix))
            .map(stored)
            .collect()
    }

    pub fn due_schedules(&mut self, after: Option<DueCursor>) -> Result<DueSchedules> {
        let from = after.map_or(Bound::Unbounded, |(due, name)| Bound::Excluded((due, name.to_string())));
        // Most looks find nothing that is due, and then read only one row.
        let first = self.scan::<DueSchedule>(Scan { from: from.clone(), max_rows: 1, ..Scan::of(..) })?.pop();
        let first = first.map(|((due, _), _)| due);
        if first.is_none_or(|due| due > self.now) {
            return Ok(DueSchedules { schedules: Vec::new(), next: first });
        }
        let (mut names, mut bytes, mut next) = (Vec::new(), 0, None);
        for ((due, name), row) in
            self.scan::<DueSchedule>(Scan { from, max_rows: MAX_REQUEST_JOBS + 1, ..Scan::of(..) })?
        {
            if due > self.now || names.len() == MAX_REQUEST_JOBS || bytes >= MAX_REQUEST_BYTES {
                next = Some(due);
                break;
            }
            bytes += row.size;
            names.push(name);
        }
        let rows = self.read_all::<ScheduleRow>(&names)?;
        let schedules = names.into_iter().zip(rows).filter_map(|(name, row)| Some(stored((name, row?))));
        Ok(DueSchedules { schedules: schedules.collect::<Result<_>>()?, next })
    }

    pub fn swap_schedules(&mut self, swaps: &[ScheduleSwap]) -> Result<Vec<bool>> {
        self.listener_unless_importing()?;
        self.apply_swaps(swaps)
    }

    pub(super) fn apply_swaps(&mut self, swaps: &[ScheduleSwap]) -> Result<Vec<bool>> {
        let (mut rows, mut index) = (Cache::<ScheduleRow>::default(), Cache::<DueSchedule>::default());
        rows.preload(self.tables, swaps.iter().map(|swap| swap.name.to_string()))?;
        let mut applied = Vec::with_capacity(swaps.len());
        for ScheduleSwap { name, read, new } in swaps {
            let earlier = rows.get(self.tables, &name.to_string())?;
            if !*applied.push_mut(earlier.as_ref().map(|row| row.version) == *read) {
                continue;
            }
            if let Some(due) = earlier.and_then(|row| row.due) {
                index.set((due, name.to_string()), None);
            }
            let row = new.clone().map(|it| ScheduleRow { version: it.version, due: it.due, document: it.document });
            if let Some(ScheduleRow { due: Some(due), document, .. }) = &row {
                index.set((*due, name.to_string()), Some(DueSchedule { size: document.len() }));
            }
            rows.set(name.to_string(), row);
            self.notify(Notification::Schedules);
        }
        rows.save(self.tables)?;
        index.save(self.tables).map(|()| applied)
    }
}

pub(super) fn stored((name, ScheduleRow { version, due, document }): (String, ScheduleRow)) -> Result<StoredSchedule> {
    Ok(StoredSchedule { name: name.parse()?, version, due, document })
}
