//! Rust's cases. Each module is one, and has a handler of the same name.

mod overlap;
mod s3;
mod smtp;
mod sql_types;
mod thumbnail;

use self::overlap::overlap;
use self::s3::s3;
use self::smtp::smtp;
use self::sql_types::sql_types;
use self::thumbnail::thumbnail;

#[derive(serde::Deserialize)]
struct Job {
    /// Unique to the job, so that what it leaves on a server can be found.
    id: String,
}

thallo_sdk::plugin!(overlap, s3, smtp, sql_types, thumbnail);
