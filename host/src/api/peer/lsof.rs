//! Asks `lsof` who owns one TCP socket. macOS ships it, and has no public call that looks up a connection.
//!
//! Unless the node runs as root, `lsof` sees only the sockets of the node's own user.

use std::io;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::sync::Semaphore;

const DEADLINE: Duration = Duration::from_secs(20);
/// So that a flood of connections does not start a process for each at once.
static RUNNING: Semaphore = Semaphore::const_new(4);

/// The user who owns the socket that is bound to `client` and connected to `server`.
pub async fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<Option<u32>> {
    let mut lsof = Command::new("lsof");
    // The system's own program, and not one on the user's PATH.
    lsof.env_clear().env("PATH", "/usr/sbin:/usr/bin:/usr/local/sbin").stdin(Stdio::null());
    // Numbers for hosts and ports, no warnings, and a line for each user and each socket's name.
    lsof.args(["-nPw", "-Fun", &format!("-iTCP:{}", client.port())]);
    let run = async {
        let turn = RUNNING.acquire().await.map_err(io::Error::other)?;
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            lsof.output()
        })
        .await?
    };
    let output = tokio::time::timeout(DEADLINE, run).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let output = output.map_err(|error| io::Error::new(error.kind(), format!("lsof: {error}")))?;

    let (wanted, mut user) = (format!("n{client}->{server}"), None);
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if line == wanted {
            return Ok(user);
        } else if let Some(id) = line.strip_prefix('u') {
            user = id.parse().ok();
        }
    }
    Ok(None)
}
