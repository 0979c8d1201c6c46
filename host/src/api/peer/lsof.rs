//! Asks `lsof` who owns one TCP socket. macOS ships it, and has no public call that looks up a connection.
//!
//! Unless the node runs as root, `lsof` sees only the sockets of the node's own user.

use std::io;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::sync::Semaphore;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Limits how many `lsof` processes run at once, so that a flood of connections cannot start one each.
static PROCESS_PERMITS: Semaphore = Semaphore::const_new(4);

/// The user who owns the socket that is bound to `client` and connected to `server`.
pub async fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<Option<u32>> {
    let mut lsof = Command::new("lsof");
    // A fixed PATH finds the system's own `lsof`, and not a program that the user's PATH would put first.
    lsof.env_clear().env("PATH", "/usr/sbin:/usr/bin:/usr/local/sbin").stdin(Stdio::null());
    // The flags ask for numeric hosts and ports, no warnings, and a line for each user and each socket's name.
    lsof.args(["-nPw", "-Fun", &format!("-iTCP:{}", client.port())]);
    let run = async {
        let permit = PROCESS_PERMITS.acquire().await.map_err(io::Error::other)?;
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            lsof.output()
        })
        .await?
    };
    let output = tokio::time::timeout(TIMEOUT, run).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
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
