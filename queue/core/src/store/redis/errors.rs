//! What a Redis error means for a store's caller: to try again, or to give up.

use redis::{ErrorKind, RedisError};

use super::keys::FORMAT;
use crate::Error;
use crate::store::transfer::refusal;

/// The TLS alerts with which a server turns down a client's certificate for good.
const CERTIFICATE_ALERTS: [&str; 4] = ["UnknownCA", "BadCertificate", "UnsupportedCertificate", "CertificateUnknown"];

/// Whether the server turned down the user, or what the user asked for.
pub(super) fn is_denial(error: &RedisError) -> bool {
    // A server with no room for a client says so in reply to `AUTH`, which the library takes for a wrong password.
    let bad_login = error.kind() == ErrorKind::AuthenticationFailed && !error.to_string().contains("max number of");
    bad_login || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM" | "DENIED"))
}

/// Whether the server answered that it does not run this command: by an ACL, or because it is disabled.
pub(super) fn is_disabled(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOPERM" | "ERR")) && !error.to_string().contains("max number of")
}

/// An error that may go away by itself.
pub(super) fn outage(what: &'static str, detail: String) -> RedisError {
    (ErrorKind::Io, what, detail).into()
}

/// An error that only another URL or setting cures.
pub(super) fn config_error(what: &'static str, detail: String) -> RedisError {
    (ErrorKind::InvalidClientConfig, what, detail).into()
}

/// The error's text, without the name that the library gives its kind.
pub(super) fn describe(error: &RedisError) -> String {
    let text = error.to_string().replacen(&format!(" - {:?}", error.kind()), "", 1);
    crate::redact::redis_error(&text).to_owned()
}

pub(super) fn changed_during_export(store: &str) -> Error {
    Error::Refused(format!(
        "{store} has changed during the export, and Redis has no snapshots: stop all nodes and producers, and export \
         it again"
    ))
}

/// Turns a Redis error into a store's error. `store` is the store's URL without its password.
pub(super) fn classify(store: &str, is_cluster: bool, error: &RedisError) -> Error {
    let text = format!("{store}: {}", describe(error));
    let config = |why: &str| Error::Config(format!("{store}: {why}"));
    match error.code() {
        Some("REVOKED") => Error::Revoked,
        Some("STALE") => Error::Stale,
        Some("BEHIND") => Error::Unavailable(format!("{store}: Redis has lost its latest writes")),
        Some("FORMAT") => match error.detail().unwrap_or("?") {
            found if found.parse().is_ok_and(|found: u8| found <= FORMAT) => Error::older(store),
            found => Error::newer(store, found, FORMAT),
        },
        Some("IMPORTING") => refusal::unfinished_import(),
        Some("OUTOFSTEP") => refusal::out_of_step(),
        Some("CHANGED") => changed_during_export(store),
        Some("STAGED") => Error::Refused(text),
        Some("WRONGTYPE") => Error::Unreadable(format!("{text}: other data is using Thallo's `namespace`")),
        Some("OOM") => Error::Full(format!("{store}: Redis is at its `maxmemory` and takes no more jobs")),
        Some("MOVED") if !is_cluster => config("this is a node of a Redis Cluster, so write redis+cluster://"),
        Some("NOAUTH") => Error::Refused(format!(
            "{text} Give the password in the URL, or as `password` in the table that has this `url`."
        )),
        _ if is_denial(error) => Error::Refused(text),
        _ if error.kind() == ErrorKind::InvalidClientConfig => Error::Config(text),
        _ if text.contains("CertificateRequired") => {
            config("the server wants a certificate: set `tls.cert` and `tls.key`")
        }
        _ if CERTIFICATE_ALERTS.iter().any(|alert| text.ends_with(alert)) => {
            Error::Config(format!("{text}: the server does not accept `tls.cert`"))
        }
        _ if error.kind() == ErrorKind::Parse => config("the reply is not Redis's; check the port, and rediss://"),
        // An expired certificate counts as an outage instead, since it may be renewed at any moment.
        _ if text.contains("invalid peer certificate") && !text.to_lowercase().contains("expired") => {
            Error::Config(text)
        }
        _ if text.contains("refused to switch database") && !text.contains("max number of") => Error::Config(text),
        Some("ERR") if text.contains("Error compiling script") => config("Thallo needs Redis 7.0 or later, or Valkey"),
        Some("ERR") if text.contains("unknown command") => {
            Error::Config(format!("{text}: if this is a Sentinel, write redis+sentinel://"))
        }
        // A script may also fail because the server will not let it run a command, which is not its own fault.
        Some("ERR") if text.contains("ACL") || text.contains("user executing the script") => Error::Refused(text),
        Some("ERR") if text.contains("user_script") && !text.contains("Script attempted to") => {
            Error::Internal(format!(
                "a script of Thallo's has failed, which is a bug in Thallo or damage to its keys, and not an outage: {text}"
            ))
        }
        _ => Error::Unavailable(text),
    }
}
