//! Reads and deletes the rows that applications have appended to the intake table.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::pool::locked;
use super::statement::{Columns, Rows, Statement};
use crate::Result;
use crate::store::columns::{Bind, Binder, Read, Reader, struct_columns};
use crate::store::request::{IntakeRow, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS};

/// How often the search starts from the first id. After a failover or a restore, a position may be of another history.
const RESTART_PERIOD: Duration = Duration::from_secs(10);

/// What `find_intake` in `intake.sql` gives, and takes again at its next call.
#[derive(Clone, Default)]
pub(super) struct IntakePosition {
    first: i64,
    snapshot: String,
}

struct_columns! {
    IntakePosition { first, snapshot }
    IntakeRow { id, job, queue, job_id }
}

impl IntakePosition {
    pub fn has_rows(&self) -> bool {
        self.first != i64::MAX
    }
}

/// The latest position, and when the search last started from the first id.
#[derive(Default)]
pub(super) struct IntakeCursor(Mutex<(IntakePosition, Option<Instant>)>);

impl IntakeCursor {
    pub fn get(&self) -> IntakePosition {
        let (position, restarted) = &mut *locked(&self.0);
        if restarted.is_none_or(|restarted| restarted.elapsed() > RESTART_PERIOD) {
            (*position, *restarted) = (IntakePosition::default(), Some(Instant::now()));
        }
        position.clone()
    }

    pub fn set(&self, position: IntakePosition) {
        locked(&self.0).0 = position;
    }

    /// Reads the position, beside each of the oldest rows or beside none.
    pub fn read_statement(&self) -> Statement {
        let sql = "SELECT first, found_at, id, job, queue, job_id FROM thallo.find_intake($1, $2) LEFT JOIN LATERAL (
            SELECT *, sum(octet_length(job)) OVER (ORDER BY id) AS total
            FROM (SELECT * FROM thallo.intake WHERE id >= first ORDER BY id LIMIT $3) AS oldest
        ) AS summed ON total - octet_length(job) < $4 ORDER BY id";
        Statement::new(sql).with((self.get(), MAX_REQUEST_JOBS, MAX_REQUEST_BYTES))
    }

    /// Takes the answer to [`read_statement`](Self::read_statement).
    pub fn take_rows(&self, answer: &Rows) -> Result<Vec<IntakeRow>> {
        let (mut positions, rows): (Vec<_>, Vec<Option<_>>) = answer.all()?.into_iter().unzip();
        self.set(positions.pop().unwrap_or_default());
        Ok(rows.into_iter().flatten().collect())
    }
}

/// Gives the ids of those rows that were still there.
pub(super) fn delete_statement(ids: &[i64]) -> Statement {
    let sql = "DELETE FROM thallo.intake WHERE id = ANY (ARRAY(SELECT id FROM {given})) RETURNING id";
    Statement::new(sql).given(&[Columns("id int8")], ids)
}
