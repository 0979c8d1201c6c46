//! Redis servers that know the ACL user of docs/reference/stores.md.

use thallo_core::job::NewJob;

use crate::harness::{ANY_PORT, RedisServer, Site, certify, output, root, until};

pub const PASSWORD: &str = "hunter2";
/// Lines for a `[store]` table.
pub const CREDENTIALS: &str = "username = \"thallo\"\npassword = \"hunter2\"\n";

/// Starts a server that has the user `thallo`. The default user, which only the tests use, needs no password.
pub fn server(args: &[&str]) -> RedisServer {
    let server = RedisServer::start(&[&["--repl-diskless-sync-delay", "0"], args].concat());
    let rule = format!("ACL SETUSER {}", documented_user("thallo"));
    server.query::<()>(&rule.split(' ').collect::<Vec<_>>());
    server
}

/// The user's name and rules, as docs/reference/stores.md gives them.
pub fn documented_user(name: &str) -> String {
    let manual =
        std::fs::read_to_string(root().join("docs/reference/stores.md")).unwrap().replace("PASSWORD", PASSWORD);
    let mut rules = manual.lines().filter_map(|line| line.strip_prefix("ACL SETUSER "));
    rules.find(|rule| rule.starts_with(name)).unwrap().into()
}

pub fn probe() -> NewJob {
    NewJob::builder("probe").build().unwrap()
}

/// Cuts a primary off from its replicas, which stay up and can be promoted.
pub fn stop_replication(primary: &RedisServer) {
    primary.query::<()>(&["ACL", "SETUSER", "default", "-psync", "-sync"]);
    primary.query::<()>(&["CLIENT", "KILL", "TYPE", "replica"]);
}

/// The settings of servers whose certificate names `localhost` and no address, so that only a hostname reaches them.
pub struct TlsFiles([(&'static str, String); 4]);

impl TlsFiles {
    /// A line for a `[store]` table.
    pub const CLIENT: &str = "tls = { ca = 'ca.crt', cert = 'client.crt', key = 'client.key' }\n";

    pub fn for_localhost(site: &Site) -> Self {
        certify(&site.path(""), "ca", None);
        certify(&site.path(""), "client", Some("ca"));
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=server \
            -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
        output(std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(site.path("")));
        let path = |name| site.path(name).display().to_string();
        Self([
            ("tls-ca-cert-file", path("ca.crt")),
            ("tls-cert-file", path("server.crt")),
            ("tls-key-file", path("server.key")),
            ("tls-replication", "yes".into()),
        ])
    }

    /// Starts a server with a TLS port. Its plain port stays open, for the test's own commands.
    pub fn server(&self, args: &[&str]) -> RedisServer {
        let own: Vec<_> = self.0.iter().flat_map(|(name, value)| [format!("--{name}"), value.clone()]).collect();
        server(
            &own.iter()
                .map(String::as_str)
                .chain(["--tls-port", ANY_PORT])
                .chain(args.iter().copied())
                .collect::<Vec<_>>(),
        )
    }

    /// The settings, as lines of a configuration file.
    pub fn lines(&self) -> String {
        self.0.iter().map(|(name, value)| format!("{name} {value}\n")).collect()
    }
}

/// Adds ACL rules, such as `+wait` or `-info`, to the user `thallo`.
pub fn allow(server: &RedisServer, commands: &[&str]) {
    server.query::<()>(&[&["ACL", "SETUSER", "thallo"], commands].concat());
}

pub fn replica_of(primary: &RedisServer) -> RedisServer {
    let replica = server(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    await_info(&replica, "master_link_status:up");
    until("the primary counts it", || {
        let (info, listed) = (primary.query::<String>(&["INFO"]), format!("port={},state=online", replica.port()));
        info.contains(&listed)
    });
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
