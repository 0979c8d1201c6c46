//! Runs programs as other users of the machine. Only root can.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use super::Site;

/// A user and its groups. They need no account, because the system checks only the numbers.
#[derive(Clone, Copy)]
pub struct User {
    pub id: u32,
    /// A group that the user is in, besides the one that has the user's own id.
    pub member_of: Option<u32>,
}

impl User {
    pub const NOBODY: Self = Self { id: 65534, member_of: None };

    pub fn command(self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("setpriv");
        command.args([format!("--reuid={}", self.id), format!("--regid={}", self.id)]);
        command.arg(format!("--groups={}", self.member_of.unwrap_or(self.id)));
        command.arg(program).stdin(Stdio::null());
        command
    }
}

impl Site {
    /// Lets every user enter the site's folder, read its configuration and run its program.
    pub fn open_to_all(&mut self) {
        // Other users may not be able to enter the build folder, so the program goes into the site's.
        let copy = self.path("thallo");
        fs::hard_link(&self.program, &copy).or_else(|_| fs::copy(&self.program, &copy).map(drop)).unwrap();
        self.program = copy;
        for (name, mode) in [("", 0o755), ("thallo.toml", 0o644)] {
            fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
        }
    }

    /// `thallo ARGS` as `user`, under that umask.
    pub fn command_as(&self, user: User, umask: &str, args: &[&str]) -> Command {
        let mut command = user.command("sh");
        command.args(["-c", &format!(r#"umask {umask} && exec "$0" "$@""#)]).arg(&self.program).args(args);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("THALLO_LISTEN", "off");
        command.current_dir(self.path(""));
        command
    }
}
