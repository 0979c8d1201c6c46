//! Turns a message into a job. One that is not a job becomes a dead one, so it blocks nothing.

use sha2::{Digest, Sha256};
use thallo_queue::job::{JobId, JobRequest, NewJob, Queue, Task};
use thallo_queue::source::Message;

/// How much is kept of a message that is too large, unless payloads may be larger.
const KEPT: usize = 32 << 20;

/// With a `task`, the message is its payload. Also says whether a second delivery would get the same id.
pub(super) fn job_of(message: &Message, queue: &Queue, task: Option<&Task>, max_payload: usize) -> (NewJob, bool) {
    let id = message.id.as_ref().map_or_else(JobId::generate, |id| id_of(queue, id));
    let read = || {
        let (mut request, payload) = match task {
            Some(task) => (JobRequest::new(task.clone()), message.body.clone()),
            None => (parse(&message.body)?, Default::default()),
        };
        let named = request.queue.get_or_insert_with(|| queue.clone());
        if named != queue {
            return Err(format!("it names queue {named:?}, and came from {queue:?}"));
        }
        request.id.get_or_insert_with(|| id.clone());
        request.check_with(payload, max_payload).map_err(|invalid| invalid.to_string())
    };
    let job = read().unwrap_or_else(|why| {
        let (size, kept) = (message.body.len(), KEPT.max(max_payload));
        let cut = if size > kept { format!("; these are the first {kept} of its {size} bytes") } else { String::new() };
        // The cause may quote the message.
        let why = format!("the message is not a job: {}{cut}", &why[..why.floor_char_boundary(1000)]);
        NewJob::malformed(id.clone(), queue.clone(), message.body.slice(..size.min(kept)), why)
    });
    let is_named = message.id.is_some() || *job.id() != id;
    (job, is_named)
}

fn parse(body: &[u8]) -> Result<JobRequest, String> {
    let text = str::from_utf8(body).map_err(|error| error.to_string())?;
    JobRequest::from_json(text.trim_start_matches('\u{feff}')).map_err(|invalid| invalid.to_string())
}

/// With the queue, since an exchange may copy one message to several.
fn id_of(queue: &Queue, message: &str) -> JobId {
    let id = format!("{queue}:{message}");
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
