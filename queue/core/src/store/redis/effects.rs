//! Effects as lua/lib/effects.lua reads them.

use redis::{Arg, Cmd};

use super::values::{field, stored};
use super::wire;
use crate::store::codec::append_record;
use crate::store::request::{FollowUps, JobList, WaitLink};
use crate::store::{Effects, Settlement, Version};

/// The arguments of all effects, and the index in ARGV of each settlement's effects if the first are at `first`.
pub(super) fn arguments(settlements: &[Settlement], first: usize) -> (Cmd, Vec<usize>) {
    let (mut arguments, mut places) = (Cmd::new(), Vec::new());
    for effects in settlements.iter().filter_map(Settlement::effects_to_commit) {
        places.push(first + arguments.args_iter().len());
        add_state(&mut arguments, effects);
        add_follow_ups(&mut arguments, &effects.follow_ups);
    }
    (arguments, places)
}

pub(super) fn append(command: &mut Cmd, arguments: &Cmd) {
    for argument in arguments.args_iter() {
        if let Arg::Simple(bytes) = argument {
            command.arg(bytes);
        }
    }
}

fn add_state(command: &mut Cmd, Effects { plugin, reads, writes, version, seniority, .. }: &Effects) {
    command.arg(seniority.map_or_else(String::new, |seniority| seniority.0.to_string()));
    command.arg(reads.len());
    for (key, version) in reads {
        command.arg(field(plugin, key)).arg(stored(*version, (*version != Version::default()).then_some(&[])));
    }
    command.arg(writes.len());
    for (key, value) in writes {
        command.arg(field(plugin, key)).arg(stored(*version, value.as_deref()));
    }
}

fn add_follow_ups(command: &mut Cmd, FollowUps { same_queue, other_queues, wait, signals }: &FollowUps) {
    command.arg(other_queues.len() + signals.len());
    for (queue, list) in other_queues {
        let mut message = vec![b'j'];
        append_record(list, &mut message);
        command.arg(&**queue).arg(message);
    }
    for (queue, signal) in signals {
        let mut message = vec![b'g'];
        append_record(signal, &mut message);
        command.arg(&**queue).arg(message);
    }
    command.arg(usize::from(wait.is_some()));
    if let Some(wait) = wait {
        command.arg(&*wait.key).arg(wait.count).arg(format!("{}\n{}", wait.then_queue, wait.then_id));
    }
    same_queue.iter().fold(command.arg(same_queue.len()), |command, list| command.arg(packed(list)));
}

/// A list of follow-ups as one argument, which a script can keep for later at no cost for each job. It is a MessagePack
/// array of strings, since Redis's Lua can unpack that.
pub(super) fn packed(JobList { link, jobs }: &JobList) -> Vec<u8> {
    const ARRAY_32: u8 = 0xdd;
    const STRING_32: u8 = 0xdb;
    let mut packed = vec![ARRAY_32];
    packed.extend((1 + 3 * jobs.len() as u32).to_be_bytes());
    let mut add = |text: &[u8]| {
        packed.push(STRING_32);
        packed.extend((text.len() as u32).to_be_bytes());
        packed.extend_from_slice(text);
    };
    add(link
        .as_ref()
        .map_or_else(String::new, |WaitLink { wait, home }| format!("{wait}\n{}", home.text()))
        .as_bytes());
    wire::job_arguments(jobs, add);
    packed
}
