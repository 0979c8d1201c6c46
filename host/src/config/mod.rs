//! `thallo.toml`: its tables, their defaults, and errors that name the file, line and key.

mod app;
mod check;
mod cron;
mod endpoint;
mod error;
mod grant;
mod http;
mod load;
mod loader;
pub mod machine;
mod origin;
mod partition;
mod plugin;
mod project;
mod protected;
mod read;
mod reload;
mod restart_only;
mod root;
mod schedule;
mod secrets;
mod units;

pub use self::app::AppConfig;
pub use self::check::check_source;
pub use self::cron::{Pattern, Zone};
pub use self::endpoint::{Endpoint, host_covers};
pub use self::error::UsageError;
pub use self::grant::{Database, Folder, RedisUrl};
pub use self::http::{Listen, Token};
pub use self::loader::ProbationConfig;
pub use self::origin::HttpRule;
pub use self::partition::{Backoff, MAX_CONCURRENCY, OnDead, PartitionConfig, Rate, RunOn};
pub use self::plugin::{Isolation, PluginConfig, RedisStore, TaskRule};
pub use self::project::DEFAULT_FILE;
pub use self::root::Config;
pub use self::schedule::{Missed, Overlap, ScheduleConfig};
