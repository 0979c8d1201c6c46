//! The requests and fields that concern tenants, costs, expiries and debounces.

use thallo_core::job::{AttemptHistory, Queue, State, Tenant};
use thallo_core::store::{Amendment, StoredJob, TenantChange, TenantLimits, TenantOverrides};

use super::{Generator, SECOND, retry};
use crate::differential::request::{Request, TENANTS};
use crate::harness::{json, name};

impl Generator {
    /// Never, for a seed of plain jobs.
    pub(super) fn flow_chance(&mut self, percent: u8) -> bool {
        self.uses_flow_control && self.chance(percent)
    }

    pub(super) fn limits(&mut self) -> TenantLimits {
        let rate = self.pick([None, None, Some("3000/s"), Some("140/s"), Some("1/s"), Some("2/3s")]);
        TenantLimits { concurrency: self.pick([0, 1, 2, 2]).try_into().ok(), rate: rate.map(name) }
    }

    pub(super) async fn flow_request(&mut self, queue: Queue) -> Request {
        let change = match self.rng.u8(..12) {
            0..2 => {
                let overrides = TenantOverrides { limits: self.limits(), weight: self.pick([0, 2, 3]).try_into().ok() };
                TenantChange::Limit { overrides, reset: self.chance(50) }
            }
            2 => TenantChange::Limit { overrides: TenantOverrides::default(), reset: true },
            3 => TenantChange::Pause(self.pick([None, Some(SECOND)])),
            10 => {
                // A tenant that leaves the ring and joins it again leaves a stale entry behind.
                let tenant: Tenant = name(self.pick(TENANTS));
                self.send(Request::ChangeTenant(queue.clone(), tenant.clone(), TenantChange::Pause(None))).await;
                return Request::ChangeTenant(queue, tenant, TenantChange::Resume);
            }
            4..7 => TenantChange::Resume,
            7..9 => {
                let mut amendments = Vec::new();
                for StoredJob { job, .. } in self.jobs(&queue).await {
                    let history = AttemptHistory { error: Some("expired".into()), ..job.history };
                    amendments.push((job.id, Amendment::Expire(self.chance(80).then(|| history.into()))));
                }
                return Request::Amend(queue, amendments);
            }
            9 => {
                let retrying = self.jobs(&queue).await.into_iter().filter(|stored| stored.job.state == State::Retrying);
                return Request::Amend(
                    queue,
                    retrying.map(|StoredJob { job, .. }| (job.id.clone(), retry(&job.spec))).collect(),
                );
            }
            _ => return self.enqueue(queue),
        };
        Request::ChangeTenant(queue, name(self.pick(TENANTS)), change)
    }

    pub(super) fn add_flow_fields(&mut self, fields: &mut serde_json::Value) {
        fields["tenant"] = json!(self.chance(70).then(|| self.pick(TENANTS)));
        fields["cost"] = json!(self.chance(30).then(|| self.pick([1, 2, 5])));
        fields["headers"] = json!({"number": self.rng.u8(..)});
        if !fields["unique"].is_null() && self.chance(70) {
            (fields["delay"], fields["unique_for"]) = (json!(null), json!(null));
            fields["tenant"] = json!(self.pick([None, Some(TENANTS[0]), Some(TENANTS[0]), Some(TENANTS[0])]));
            fields["debounce"] = json!(self.pick(["0s", "5ms", "1s"]));
            fields["debounce_max"] = json!(self.pick([None, Some("1s"), Some("3s")]));
        }
        if fields["delay"] != "1h" && self.chance(30) {
            fields["expires_in"] = json!(self.pick(["3s", "4s", "2m"]));
        }
    }
}
