//! PostgreSQL in a chaos run: a primary and its synchronous standby, and the record of every write that counted.
//!
//! Triggers copy each run of jobs that is written into a table of their own. The copy commits with the write, so it
//! survives a restart or a promotion exactly if the write does.

use std::collections::HashMap;

use base64::prelude::*;
use thallo_core::store::FlowControl;

use super::history::History;
use super::pooler::PooledOutbox;
use super::store::ReplicatedStore;
use crate::harness::{Flow, PostgresServer, Proxy, until};

const SETTINGS: &str = "fsync = off\nwal_keep_size = 1GB";

const RECORD_WRITES: &str = "
    CREATE TABLE written_run (number bigserial, substate smallint, place bytea, length smallint, jobs bytea);
    CREATE TABLE ended_lease (member text);
    CREATE FUNCTION record_run() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO written_run VALUES (DEFAULT, NEW.substate, NEW.first_position, NEW.length, NEW.jobs);
        RETURN NULL;
    END $$;
    CREATE FUNCTION record_lease() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO ended_lease VALUES (NEW.id);
        RETURN NULL;
    END $$;
    CREATE TRIGGER record AFTER INSERT ON thallo.run FOR EACH ROW EXECUTE FUNCTION record_run();
    CREATE TRIGGER record AFTER INSERT ON thallo.member FOR EACH ROW WHEN (NEW.expires IS NULL)
        EXECUTE FUNCTION record_lease()";

/// The numbers of `Substate`s.
const RUNNING: u8 = 6;
const ENDED: std::ops::RangeInclusive<u8> = 8..=11;

pub struct Standby {
    primary: PostgresServer,
    standby: PostgresServer,
    /// The proxy through which the standby reaches the primary.
    link: Proxy,
}

impl ReplicatedStore for Standby {
    fn start() -> Self {
        let mut primary = PostgresServer::with(SETTINGS);
        primary.query(&thallo_core::store::postgres_ddl("thallo").unwrap());
        primary.query(RECORD_WRITES);
        primary.configure("synchronous_standby_names = 'standby'");
        primary.restart();
        let (standby, link) = follow(&primary);
        Self { primary, standby, link }
    }

    fn url(port: u16) -> String {
        format!("postgres://thallo:{}@127.0.0.1:{port}/postgres", PostgresServer::PASSWORD)
    }

    fn outbox(proxy: u16) -> PooledOutbox {
        PooledOutbox::intake(proxy, &Self::url(proxy))
    }

    fn port(&self) -> u16 {
        self.primary.port()
    }

    fn kill_primary(&mut self) {
        self.primary.stop();
    }

    fn restart_primary(&mut self) {
        self.primary.restart();
    }

    fn kill_connections(&self) {
        let others = "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
        self.primary.query(&format!("SELECT pg_terminate_backend(pid) FROM {others}"));
    }

    fn cut_off_primary(&self) {
        await_standby(&self.primary);
        self.link.set(Flow::Cut);
    }

    fn promote(&mut self, redirect: impl FnOnce(u16)) {
        assert_eq!(self.standby.query("SELECT pg_promote()"), "t");
        redirect(self.standby.port());
        self.primary.stop();
        let (standby, link) = follow(&self.standby);
        (self.primary, self.link) = (std::mem::replace(&mut self.standby, standby), link);
    }

    fn read_writes(&self, history: &mut History) {
        history.leases_ended = self.primary.query("SELECT count(*) FROM ended_lease").parse().unwrap();
        let base64 = |column| format!("translate(encode({column}, 'base64'), chr(10), '')");
        let columns = format!("substate, {}, length, {}", base64("place"), base64("jobs"));
        let mut earlier = HashMap::new();
        for line in self.primary.query(&format!("SELECT {columns} FROM written_run ORDER BY number")).lines() {
            let [substate, place, length, jobs] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let [place, jobs] = [place, jobs].map(|text| BASE64_STANDARD.decode(text).unwrap());
            let jobs = lz4_flex::block::decompress_size_prepended(&jobs).unwrap();
            let (mut jobs, first_place) = (&jobs[..], u128::from_be_bytes(place.try_into().unwrap()));
            for index in 0..length.parse().unwrap() {
                let job = WrittenJob::read(&mut jobs, substate.parse().unwrap(), first_place + index);
                history.add_job(&job, earlier.get(&job.id));
                earlier.insert(job.id.clone(), job);
            }
        }
    }
}

/// Starts a standby, and waits until commits wait for it.
fn follow(primary: &PostgresServer) -> (PostgresServer, Proxy) {
    let link = Proxy::to(primary.port());
    let standby = PostgresServer::standby_of(primary, link.port());
    await_standby(primary);
    (standby, link)
}

fn await_standby(primary: &PostgresServer) {
    until("the standby is in step", || primary.query("SELECT sync_state FROM pg_stat_replication") == "sync");
}

struct WrittenJob {
    id: String,
    /// Its substate and its sort key. A job's run is also written when only its neighbours change.
    place: (u8, u128),
    at: Option<i64>,
    has_started: bool,
    crashes: u8,
    conflicts: u8,
}

impl WrittenJob {
    /// Reads the next job of a run. `Packed` in store/postgres/packing.rs has the fields.
    fn read(jobs: &mut &[u8], substate: u8, sort_key: u128) -> Self {
        #[derive(serde::Deserialize)]
        #[allow(dead_code, reason = "it is only skipped")]
        enum Part {
            Inline(Vec<u8>),
            Large(usize),
        }
        type Text = Option<String>;
        type Head =
            (String, Text, bool, Option<i64>, (i32, bool), Option<(String, String)>, bool, Text, Option<FlowControl>);
        type Extras = (Part, Option<Part>, Option<(Option<i64>, Option<i64>)>, Option<(String, Text)>);
        let (fields, length) = bincode::serde::decode_from_slice(jobs, bincode::config::standard()).unwrap();
        let (_version, (id, _, _, at, ..), (_, crashes, conflicts), has_started, ..): (
            u8,
            Head,
            (u32, _, _),
            _,
            usize,
            Extras,
        ) = fields;
        *jobs = &jobs[length..];
        Self { id, place: (substate, sort_key), at, has_started, crashes, conflicts }
    }
}

impl History {
    fn add_job(&mut self, job: &WrittenJob, earlier: Option<&WrittenJob>) {
        self.writes += 1;
        let trace = self.traces.entry(job.id.clone()).or_default();
        // A pool may hand a job back and claim it again in one request. Then only the time of the claim changes.
        let has_moved = earlier.is_none_or(|earlier| (earlier.place, earlier.at) != (job.place, job.at));
        if earlier.is_none() {
            trace.life = self.writes..u64::MAX;
        }
        if has_moved && job.place.0 == RUNNING {
            trace.claims.push(job.at.unwrap().cast_unsigned() * 1000);
            trace.claim_writes.push(self.writes);
        } else if has_moved && ENDED.contains(&job.place.0) {
            (trace.ends, trace.life.end) = (trace.ends + 1, self.writes);
        }
        trace.recorded_starts += usize::from(job.has_started && earlier.is_none_or(|earlier| !earlier.has_started));
        (trace.crashes, trace.conflicts) = (job.crashes.into(), job.conflicts.into());
    }
}
