//! One node's part in the cluster: it turns views into the next heartbeat and into its standing.

use std::time::Duration;

use thallo_queue::cluster::{MemberId, Stance};
use thallo_queue::job::NodeName;
use thallo_queue::store::{self, Beat, Swap, View};

use super::barrier::Barriers;
use super::election::Election;
use super::lease::Lease;
use super::{PoolState, Standing};

#[derive(Clone, Debug)]
pub struct Identity {
    /// New at each start.
    pub id: String,
    pub name: NodeName,
    pub heartbeat: Duration,
    pub lease: Duration,
    pub prefers_lead: bool,
}

/// Every time is on the node's uptime clock.
pub struct Protocol {
    identity: Identity,
    /// Other shards have leases, and nothing else.
    is_main: bool,
    lease: Lease,
    election: Election,
    barriers: Barriers,
    /// The last one in which this node's lease stood, and when it arrived.
    view: Option<(View, Duration)>,
}

impl Protocol {
    pub fn new(identity: Identity, is_main: bool) -> Self {
        let lease = Lease::new(identity.id.clone(), identity.lease, identity.heartbeat);
        Self { identity, is_main, lease, election: Election::default(), barriers: Barriers::default(), view: None }
    }

    /// The heartbeat to send now, and whether it says anything that should not wait for its time.
    pub fn plan(&mut self, now: Duration, pools: &[PoolState], stopping: bool) -> (Beat, bool) {
        let (member, lease) = self.lease.request();
        let draining = stopping || self.is_drained();
        let Identity { name, lease: length, prefers_lead, .. } = self.identity.clone();
        let obeys = pools.iter().map(|pool| pool.obeys).min().unwrap_or(0);
        let stance = Stance { name, lease: length, prefers_lead, draining, acknowledged: Vec::new(), obeys };
        let mut beat = Beat { member, lease, stance, revoke: Vec::new(), swap: None };
        let Some((view, arrived)) = &self.view else { return (beat, true) };

        let lapsed = self.lease.lapsed(now, view).filter(|member| !self.election.hears(member, now));
        beat.revoke = lapsed.filter_map(|member| Some((member.id.clone(), member.expires?))).collect();
        if self.is_main {
            let (me, store_now) = (&beat.member, view.now + now.saturating_sub(*arrived));
            if draining && !pools.iter().any(|pool| pool.needs_lead) {
                self.election.resign(me, view);
            }
            self.barriers.advance(me, now, view, pools);
            beat.stance.acknowledged = self.barriers.acknowledged();
            let mut board = view.board.clone();
            self.election.edit(me, &beat.stance, view, &mut board);
            self.barriers.edit(me, store_now, view, pools, &mut board);
            beat.swap = (board != view.board).then_some(Swap { revision: view.revision, board });
        }
        let stance_is_new = view.member(&beat.member).is_none_or(|me| me.stance != beat.stance);
        let pressing = stance_is_new || beat.swap.is_some() || !beat.revoke.is_empty();
        (beat, pressing)
    }

    /// The last heartbeat, which gives up the lease, and with it the seat and any barrier.
    pub fn farewell(&mut self, now: Duration) -> Option<Beat> {
        self.lease.tenure()?;
        Some(Beat { lease: store::Lease::GiveUp, ..self.plan(now, &[], true).0 })
    }

    /// Takes the reply to the heartbeat that was planned last, or None if there was none.
    pub fn answered(&mut self, sent: Duration, now: Duration, view: Option<View>) {
        let Some(view) = view else { return self.lease.failed() };
        self.lease.answered(sent, now, &view);
        self.view = self.lease.tenure().map(|_| (view, now));
        if self.view.is_none() {
            self.barriers = Barriers::default();
        }
    }

    /// When some silent member's lease runs out, if that is still to come.
    pub fn next_lapse(&self, now: Duration) -> Option<Duration> {
        self.lease.next_lapse(now, self.view()?)
    }

    /// Takes the leader's published heartbeat.
    pub fn heard(&mut self, leader: MemberId, now: Duration) {
        self.election.heard(leader, now);
    }

    pub fn view(&self) -> Option<&View> {
        self.view.as_ref().map(|(view, _)| view)
    }

    /// Read it after [`plan`](Self::plan), which is what grants a barrier.
    pub fn standing(&self) -> Standing {
        let (Some(tenure), Some(view)) = (self.lease.tenure(), self.view()) else { return Standing::default() };
        let mut feeders = view.board.feeders.clone();
        feeders.retain(|_, holder| view.member(holder).is_some());
        Standing {
            feeders,
            leader: self.election.leader(&tenure.member, view),
            barriers: view.barriers().cloned().collect(),
            granted: self.barriers.granted(),
            controls: view.board.controls.clone(),
            drained: self.is_drained(),
            tenure: Some(tenure.clone()),
        }
    }

    fn is_drained(&self) -> bool {
        self.view().is_some_and(|view| view.board.controls.drained_nodes.contains(&self.identity.name))
    }
}
