//! Redis servers that know the ACL user of docs/stores.md.

use crate::harness::{RedisServer, Site, root, until};

pub const PASSWORD: &str = "hunter2";
/// Lines for a `[store]` table.
pub const CREDENTIALS: &str = "username = \"thallo\"\npassword = \"hunter2\"\n";

/// The default user, whom only tests use, needs no password.
pub fn server(args: &[&str]) -> RedisServer {
    let server = RedisServer::start(&[&["--repl-diskless-sync-delay", "0"], args].concat());
    let manual = std::fs::read_to_string(root().join("docs/stores.md")).unwrap().replace("PASSWORD", PASSWORD);
    let rule = manual.lines().find(|line| line.starts_with("ACL SETUSER thallo")).unwrap();
    server.query::<()>(&rule.split(' ').collect::<Vec<_>>());
    server
}

/// Lets the user do what docs/stores.md says that a setting needs.
pub fn allow(server: &RedisServer, commands: &[&str]) {
    server.query::<()>(&[&["ACL", "SETUSER", "thallo"], commands].concat());
}

pub fn replica_of(primary: &RedisServer) -> RedisServer {
    let replica = server(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    await_info(&replica, "master_link_status:up");
    replica
}

#[track_caller]
pub fn await_info(server: &RedisServer, text: &str) {
    until(&format!("INFO has {text}"), || server.query::<String>(&["INFO"]).contains(text));
}

pub fn setting(server: &RedisServer, name: &str) -> String {
    server.query::<(String, String)>(&["CONFIG", "GET", name]).1
}

/// `127.0.0.1:PORT,...`
pub fn hosts<'a>(servers: impl IntoIterator<Item = &'a RedisServer>) -> String {
    servers.into_iter().map(|server| format!("127.0.0.1:{}", server.port())).collect::<Vec<_>>().join(",")
}

/// Kills a server, and keeps its port from other tests for as long as the result lives.
pub fn crash(server: &mut RedisServer) -> tokio::net::TcpSocket {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    server.kill();
    socket.bind(([127, 0, 0, 1], server.port()).into()).unwrap();
    socket
}

/// Checks that a command fails with `cause`, and shows no password.
#[track_caller]
pub fn assert_refused(site: &Site, args: &[&str], cause: &str) {
    let ran = site.run(args);
    let output = [&*ran.stdout, &ran.stderr].concat();
    assert!(
        matches!(ran.code, Some(1 | 2)) && output.contains(cause) && !output.contains(PASSWORD),
        "{args:?}: {ran:?}"
    );
}
