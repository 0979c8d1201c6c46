//! The runs that this process has claimed. Their settlements then need neither search for each id, nor read the jobs again.
//!
//! All of it is only a guess. A job must confirm its key, and the database a run's stamp.

use std::collections::BTreeMap;
use std::sync::Mutex;

use foldhash::HashMap;

use super::pool::locked;
use super::runs::{Jobs, MAX_RUN_JOBS, StoredRun};
use crate::job::JobId;
use crate::store::machine::JobKey;

/// Jobs are left over only if they were taken from this process, so past this many all are simply forgotten.
const MAX_JOBS: usize = 50_000;

#[derive(Default)]
pub(super) struct Claims(Mutex<Claimed>);

#[derive(Default)]
struct Claimed {
    keys: HashMap<JobId, JobKey>,
    /// Each run's stamp and jobs, by its last key.
    runs: BTreeMap<JobKey, (i64, Jobs)>,
    jobs_in_runs: usize,
}

impl Claims {
    pub fn add(&self, run: &StoredRun, jobs: Jobs) {
        let mut claimed = locked(&self.0);
        if claimed.keys.len().max(claimed.jobs_in_runs) > MAX_JOBS {
            *claimed = Claimed::default();
        }
        claimed.keys.extend(jobs.iter().flatten().map(|job| (job.row.id.clone(), job.row.key)));
        claimed.jobs_in_runs += jobs.len();
        claimed.runs.insert(run.last_key, (run.stamp, jobs));
    }

    pub fn take_keys(&self, ids: &[JobId]) -> Vec<Option<JobKey>> {
        let mut claimed = locked(&self.0);
        ids.iter().map(|id| claimed.keys.remove(id)).collect()
    }

    /// The jobs of the runs that reach into these spans of keys, by the runs' stamps.
    pub fn take_runs(&self, spans: &[(JobKey, JobKey)]) -> HashMap<i64, Jobs> {
        let (claimed, mut taken) = (&mut *locked(&self.0), HashMap::default());
        for (first, last) in spans {
            let reaches_in = |last_key: &JobKey, (_, jobs): &mut (i64, Jobs)| last_key.0 - (jobs.len() as i64) < last.0;
            let nearby = *first..JobKey(last.0 + MAX_RUN_JOBS as i64);
            taken.extend(claimed.runs.extract_if(nearby, reaches_in).map(|(_, run)| run));
        }
        claimed.jobs_in_runs -= taken.values().map(Vec::len).sum::<usize>();
        taken
    }
}
