//! Delivers each job to the application that has its handler, and turns the answer into the job's outcome.
//!
//! docs/reference/app-protocol.md describes the messages. After a change here, run `make app-plugin`.

#![cfg(target_family = "wasm")]

mod answer;
mod outage;
mod request;

use self::outage::Scope;
use self::plugin::thallo::plugin::errors::Error as HostError;
use self::plugin::{Failure, Guest, Retry};
use crate::app::thallo::app::delivery::{self, Error, Response};

mod plugin {
    wit_bindgen::generate!({ world: "plugin", path: "../../wit" });
}

mod app {
    wit_bindgen::generate!({ world: "app", path: "../app.wit" });
}

/// The version of the protocol.
const VERSION: u32 = 1;
/// How many characters of an unexpected body an error quotes.
const QUOTED: usize = 300;

struct AppPlugin;

plugin::export!(AppPlugin with_types_in plugin);

impl Guest for AppPlugin {
    /// Only the application knows its tasks, so a node gives this plugin every task under the plugin's name.
    fn tasks() -> Vec<String> {
        vec!["main".into()]
    }

    fn run(_: String, payload: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let job = plugin::thallo::plugin::job::current();
        match delivery::post(&request::body(&job, &payload)?) {
            Err(Error::Unreachable(why)) => Err(outage::wait(job.attempt, why, None, Scope::Job)?),
            Ok(response @ Response { status: 429 | 502 | 503, .. }) => {
                let scope = if response.status == 429 { Scope::Tenant } else { Scope::Job };
                Err(outage::wait(job.attempt, describe(&response), response.retry_after.as_deref(), scope)?)
            }
            Err(Error::Failed(why)) => Err(retry(why)),
            Ok(response @ Response { status: 200, .. }) => answer::apply(&job, &response),
            Ok(response) => Err(retry(describe(&response))),
        }
    }
}

/// The response's status, the likely cause, and the start of its body.
fn describe(Response { status, body, .. }: &Response) -> String {
    let advice = match status {
        300..=399 => " (a redirect is not followed, so `app.url` must be the receiver's exact URL)",
        401 => " (check that it has the same `app.secret`, and the right time)",
        404 | 405 => " (check that `app.url` is the receiver's URL)",
        _ => "",
    };
    let text = String::from_utf8_lossy(&body[..body.len().min(4 * QUOTED)]);
    let start: String = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(QUOTED).collect();
    format!("the application answered {status}{advice}{}{start}", if start.is_empty() { "" } else { ": " })
}

fn retry(message: String) -> Failure {
    Failure::Retry(Retry { message, after_ms: None })
}

/// As in the SDKs: a job is dead if the node would refuse the same call in any attempt.
impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Denied(why) | HostError::Failed(why) => retry(why),
            HostError::Invalid(why) | HostError::TooLarge(why) => Self::Fatal(why),
        }
    }
}
