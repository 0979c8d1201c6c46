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

    /// The statements that read the oldest rows. They must run in one snapshot.
    pub fn read_statements(&self) -> [Statement; 2] {
        let rows = "SELECT id, job, queue, job_id FROM (
            SELECT *, sum(octet_length(job)) OVER (ORDER BY id) AS total FROM (
                SELECT * FROM thallo.intake WHERE id >= (SELECT first FROM thallo.find_intake($1, $2)) ORDER BY id LIMIT $3
            ) AS oldest
        ) AS summed WHERE total - octet_length(job) < $4 ORDER BY id";
        let position = self.get();
        [
            Statement::new("SELECT * FROM thallo.find_intake($1, $2)").with(&position),
            Statement::new(rows).with((&position, MAX_REQUEST_JOBS, MAX_REQUEST_BYTES)),
        ]
    }

    /// Takes the answers to [`read_statements`](Self::read_statements).
    pub fn take_rows(&self, [position, rows]: &[Rows; 2]) -> Result<Vec<IntakeRow>> {
        self.set(position.one()?);
        rows.all()
    }
}

/// Gives the ids of those rows that were still there.
pub(super) fn delete_statement(ids: &[i64]) -> Statement {
    let sql = "DELETE FROM thallo.intake WHERE id = ANY (ARRAY(SELECT id FROM {given})) RETURNING id";
    Statement::new(sql).given(&[Columns("id int8")], ids)
}
