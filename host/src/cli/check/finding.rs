//! One line of the report of `thallo check`.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub level: Level,
    /// What was checked, such as `plugin mailer`.
    pub subject: String,
    pub message: String,
}
