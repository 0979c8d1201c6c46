//! Effects as lua/lib/effects.lua reads them.

use redis::{Arg, Cmd};

use super::values::{field, stored};
use super::wire;
use crate::store::codec::encode_record;
use crate::store::effects::{Batch, FollowUps, Link};
use crate::store::{Effects, Settlement, Step, Version};

/// The arguments of all effects, and where each settlement's start if the first stands at ARGV[`first`].
pub(super) fn arguments(settlements: &[Settlement], first: usize) -> (Cmd, Vec<usize>) {
    let (mut arguments, mut places) = (Cmd::new(), Vec::new());
    let successes = settlements.iter().filter(|settlement| settlement.step == Step::Succeed);
    for effects in successes.filter_map(|settlement| settlement.effects.as_deref()) {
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

fn add_state(command: &mut Cmd, Effects { plugin, reads, writes, version, .. }: &Effects) {
    command.arg(reads.len());
    for (key, version) in reads {
        command.arg(field(plugin, key)).arg(stored(*version, (*version != Version::default()).then_some(&[])));
    }
    command.arg(writes.len());
    for (key, value) in writes {
        command.arg(field(plugin, key)).arg(stored(*version, value.as_deref()));
    }
}

fn add_follow_ups(command: &mut Cmd, FollowUps { here, posted, wait }: &FollowUps) {
    command.arg(posted.len());
    for (queue, batch) in posted {
        let mut letter = vec![b'j'];
        encode_record(batch, &mut letter);
        command.arg(&**queue).arg(letter);
    }
    command.arg(usize::from(wait.is_some()));
    if let Some(wait) = wait {
        command.arg(&*wait.key).arg(wait.count).arg(format!("{}\n{}", wait.queue, wait.id));
    }
    here.iter().fold(command.arg(here.len()), add_batch);
}

pub(super) fn add_batch<'a>(command: &'a mut Cmd, Batch { link, jobs }: &Batch) -> &'a mut Cmd {
    let link = link.as_ref().map_or_else(String::new, |Link { wait, home }| format!("{wait}\n{}", home.text()));
    wire::add_jobs(command.arg(link).arg(jobs.len()), jobs)
}
