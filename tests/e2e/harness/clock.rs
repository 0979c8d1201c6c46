//! A wall clock that a test can set, through faketime.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use super::{PostgresServer, RedisServer, Site, Store};

/// A wall clock that the test sets, for the programs that get its variables.
pub struct Clock(TempDir);

impl Clock {
    pub fn new() -> Self {
        let clock = Self(TempDir::new().unwrap());
        // PostgreSQL may run as another user.
        std::fs::set_permissions(&clock.0, std::fs::Permissions::from_mode(0o755)).unwrap();
        clock.set(0);
        clock
    }

    /// Sets the clock this many seconds from the true time.
    pub fn set(&self, offset: i64) {
        std::fs::write(self.0.path().join("next"), format!("{offset:+}")).unwrap();
        std::fs::rename(self.0.path().join("next"), self.0.path().join("offset")).unwrap();
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let faketime = Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
        let library = String::from_utf8(faketime.expect("scripts/test-tools installs faketime").stdout).unwrap();
        vec![
            ("LD_PRELOAD", library.trim().into()),
            ("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset").display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ]
    }

    /// Makes a site whose store follows this clock. SQLite reads the clock of the program that opens it, so there every
    /// command gets the fake clock. Elsewhere only the server gets it, and commands keep the true time.
    pub fn site(&self, store: Store) -> Site {
        let mut site = match store {
            Store::Sqlite => Site::new(store),
            Store::Redis => Site::on(RedisServer::start_with_env(self.variables())),
            Store::Postgres => Site::on_postgres(PostgresServer::with_env("fsync = off", self.variables())),
        };
        site.env.extend(self.variables().into_iter().filter(|_| store == Store::Sqlite));
        site
    }
}
