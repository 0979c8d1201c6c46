//! Turns a message into a job. A malformed message becomes a dead job, so that it does not block those behind it.

use sha2::{Digest, Sha256};
use thallo_core::job::{JobId, JobRequest, NewJob, Queue, Task};
use thallo_core::source::Message;

/// The most bytes of a message that one dead job holds. Every store takes that many in one request.
const MAX_PART_BYTES: usize = 64 << 20;

/// A job, with the name of the tombstone by which the store knows a second delivery of its message.
#[derive(Clone)]
pub(super) struct FedJob {
    pub job: NewJob,
    pub tombstone: JobId,
}

impl From<NewJob> for FedJob {
    fn from(job: NewJob) -> Self {
        Self { tombstone: job.id().clone(), job }
    }
}

impl FedJob {
    /// Whether its id comes from a message id that other messages may have too.
    pub fn may_share_id(&self) -> bool {
        self.tombstone != *self.job.id()
    }

    /// Gives it an id that only a message with the same id and the same body gets.
    pub fn take_own_id(&mut self) {
        self.job = self.job.clone().with_default_id(|| self.tombstone.clone());
    }
}

pub(super) struct ReadMessage {
    pub job: FedJob,
    /// If a malformed message is too large for one dead job, these further dead jobs hold the rest of its bytes.
    pub further_parts: Vec<FedJob>,
    /// Whether a second delivery would get the same id.
    pub has_stable_id: bool,
}

/// Reads the message as a job in JSON or, if the source has a `task`, as the payload of that task.
///
/// `ids_may_repeat` is for a broker whose producers choose the ids of messages.
pub(super) fn job_of(
    message: &Message,
    queue: &Queue,
    task: Option<&Task>,
    ids_may_repeat: bool,
    max_payload: usize,
) -> ReadMessage {
    let id = message.id.as_ref().map_or_else(JobId::generate, |id| id_of(queue, id));
    let read = || {
        let (mut request, payload) = match task {
            Some(task) => (JobRequest::new(task.clone()), message.body.clone()),
            None => (JobRequest::from_bytes(&message.body).map_err(|invalid| invalid.to_string())?, Default::default()),
        };
        let named = request.queue.get_or_insert_with(|| queue.clone());
        if named != queue {
            return Err(format!("it names queue {named:?}, and came from {queue:?}"));
        }
        let job = request.check_with(payload, max_payload).map_err(|invalid| invalid.to_string())?;
        Ok(job.with_default_id(|| id.clone()))
    };
    let fed = |job: NewJob| match &message.id {
        Some(_) if ids_may_repeat && !job.has_chosen_id() => {
            FedJob { tombstone: valid_id(format!("{}:{:.16x}", job.id(), Sha256::digest(&message.body))), job }
        }
        _ => job.into(),
    };
    let (job, further_parts) = match read() {
        Ok(job) => (fed(job), Vec::new()),
        Err(why) => {
            let (size, parts) = (message.body.len(), message.body.len().div_ceil(MAX_PART_BYTES));
            let why = NewJob::why_malformed("the message", &why);
            let part = |number: usize| {
                let bytes = message.body.slice((number - 1) * MAX_PART_BYTES..size.min(number * MAX_PART_BYTES));
                let why =
                    if parts > 1 { format!("{why}; this is part {number} of {parts} of {id}") } else { why.clone() };
                let id = if number == 1 { id.clone() } else { valid_id(format!("{id}:part-{number}")) };
                fed(NewJob::malformed(id, queue.clone(), bytes, why))
            };
            (part(1), (2..=parts).map(part).collect())
        }
    };
    ReadMessage { has_stable_id: message.id.is_some() || job.job.has_chosen_id(), job, further_parts }
}

/// The job id for a message id. It includes the queue, since an exchange may copy one message to several queues.
fn id_of(queue: &Queue, message: &str) -> JobId {
    valid_id(format!("{queue}:{message}"))
}

/// Uses the text as an id, or its hash if it is not a valid one.
fn valid_id(id: String) -> JobId {
    id.parse().unwrap_or_else(|_| format!("{:x}", Sha256::digest(&id)).parse().expect("64 digits are an id"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_message_id_gives_one_job_id_for_each_queue() {
        let [a, b] = ["a", "b"].map(|name| name.parse().unwrap());
        assert_eq!(&*id_of(&a, "order-7"), "a:order-7");
        for id in ["x".repeat(255), "line\nbreak".into()] {
            assert_eq!(id_of(&a, &id), id_of(&a, &id));
            assert_ne!(id_of(&a, &id), id_of(&b, &id));
            assert_ne!(id_of(&a, &id), id_of(&a, &format!("{id}.")));
        }
    }
}
