//! Copies each customer's contacts from an API that limits every customer's requests.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use thallo_sdk::{Context, Error, Item, NewJob, Result, params};

/// How long to hold a customer after a 429 that does not say.
const USUAL_WAIT: Duration = Duration::from_secs(10);
/// One statement stores a whole batch, which comes as a JSON array.
const UPSERT: &str = "INSERT INTO contacts (customer, id, email)
    SELECT ?, value ->> 'id', value ->> 'email' FROM json_each(?) WHERE true
    ON CONFLICT (customer, id) DO UPDATE SET email = excluded.email";

#[derive(Deserialize)]
struct Page {
    contacts: Vec<Contact>,
    next: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Contact {
    id: u64,
    email: Option<String>,
}

fn customer(ctx: &Context) -> Result<&str> {
    ctx.job().tenant.as_deref().ok_or_else(|| Error::fatal("give the job its customer as `tenant`"))
}

/// Makes one request, so that a start of this task is a request to the API. Gives how many contacts it found.
fn fetch(ctx: &Context, number: Option<u32>) -> Result<usize> {
    let url = format!("{}/contacts?page={}", ctx.env("API")?, number.unwrap_or(1));
    let response = ctx.http().get(url).header("x-customer", customer(ctx)?).send()?;
    if response.status == 429 {
        let seconds = response.header("retry-after").and_then(|seconds| seconds.parse().ok());
        return Err(Error::throttle(seconds.map_or(USUAL_WAIT, Duration::from_secs)));
    }
    let Page { contacts, next } = response.error_for_status()?.json()?;
    // Follow-ups inherit the tenant. These go to another queue, where they spend nothing of its rate.
    for contact in &contacts {
        ctx.enqueue(NewJob::new(".store").queue("contacts").payload(contact))?;
    }
    if let Some(next) = next {
        ctx.enqueue(NewJob::new(".fetch").payload(next))?;
    }
    Ok(contacts.len())
}

/// If the database refuses one contact, the statement fails. The node then splits the batch until that one is alone.
fn store(ctx: &Context, items: Vec<Item<Contact>>) -> Result<Vec<Result>> {
    let contacts = serde_json::to_string(&Vec::from_iter(items.iter().map(|item| &item.payload)))?;
    ctx.sql("main").execute(UPSERT, params![customer(ctx)?, contacts])?;
    Ok(vec![Ok(()); items.len()])
}

thallo_sdk::plugin!(fetch, batch!(store));

#[cfg(test)]
mod tests {
    use thallo_sdk::http::Response;
    use thallo_sdk::testing::{SqlReply, TestJob, TestNode};

    use super::*;

    #[test]
    fn a_429_spends_no_attempt_and_a_page_is_stored_in_one_statement() {
        let page = r#"{"contacts": [{"id": 1, "email": "a@example.com"}, {"id": 2, "email": "b@example.com"}]}"#;
        let mut answers = vec![Response::new(200, page), Response::new(429, "")];
        let mut node = TestNode::new()
            .task("sync.fetch", fetch)
            .batch_task("sync.store", store)
            .env("API", "https://api.example.com")
            .http(move |_| Ok(answers.pop().unwrap()))
            .sql("main", |statement, parameters| {
                assert!(statement == UPSERT && format!("{parameters:?}").matches("@example.com").count() == 2);
                Ok(SqlReply::changed(2))
            });
        let began = node.now();
        let job = node.run_to_end(TestJob::new("").task("sync.fetch").tenant("acme"));
        assert_eq!((job.attempt, job.result::<usize>()), (1, 2));
        assert_eq!(node.now(), began + USUAL_WAIT);
        assert_eq!(node.jobs().filter(|job| job.task == "sync.store" && job.runs.len() == 1).count(), 2);
    }
}
