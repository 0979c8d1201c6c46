//! A real RabbitMQ broker on free loopback ports, with an `epmd` and a folder of its own.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::redis::free_port;
use super::tls::certify;

const START_TIMEOUT: Duration = Duration::from_secs(240);
/// Arguments for Erlang that make the broker small and quick to start. They also make it check `consumer_timeout` five
/// times a second, and not once a minute.
const ERLANG_ARGS: &str = "-noinput +S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none \
    -start_epmd false -kernel inet_dist_use_interface {127,0,0,1} -rabbit channel_tick_interval 200";

/// The broker is killed when this is dropped. One in a `static` is never dropped, and is killed when the tests end.
pub struct RabbitServer {
    broker: Option<CleanupShell>,
    epmd: Option<CleanupShell>,
    /// AMQP, AMQPS, Erlang's distribution, and `epmd`.
    ports: [u16; 4],
    dir: TempDir,
    _folder_cleanup: CleanupShell,
}

/// A shell that cleans up when its standard input closes. That happens when this value is dropped, and also when the
/// test process ends in any way, so that nothing outlives the tests.
struct CleanupShell(Child);

impl CleanupShell {
    fn run(script: &str, configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self(configure(Command::new("sh").args(["-c", script, "sh"]).stdin(Stdio::piped())).spawn().expect("a shell"))
    }

    fn server(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let script = r#"exec 3<&0; "$@" </dev/null & server=$!
            (read -r _ <&3; kill -9 $server) & watcher=$!
            wait $server; kill $watcher; echo EXITED"#;
        Self::run(script, configure)
    }
}

impl Drop for CleanupShell {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

impl RabbitServer {
    pub const PASSWORD: &str = "hunter2";

    pub fn start() -> Self {
        let dir = TempDir::new().expect("a temporary folder");
        for (name, issuer) in [("ca", None), ("server", Some("ca")), ("client", Some("ca"))] {
            certify(dir.path(), name, issuer);
        }
        let _folder_cleanup =
            CleanupShell::run(r#"read -r _; [ -d "$1" ] && sleep 1 && rm -rf "$1""#, |sh| sh.arg(dir.path()));
        let mut server = Self { broker: None, epmd: None, ports: [0; 4], dir, _folder_cleanup };
        server.launch(|_| [(); 4].map(|()| free_port()));
        server
    }

    /// Kills the broker, as a crash would.
    pub fn kill(&mut self) {
        (self.broker, self.epmd) = (None, None);
    }

    /// Kills the broker if it runs, and starts it on the same ports and files.
    pub fn restart(&mut self) {
        self.launch(|[amqp, amqps, ..]| [amqp, amqps, free_port(), free_port()]);
    }

    /// The broker saves a new quorum queue's name a second after it has confirmed the declaration. If it is killed
    /// before that, the queue never comes back.
    pub fn has_saved_quorum_queue(&self, queue: &str) -> bool {
        let names = fs::read(self.dir().join("data/test@localhost/quorum/test@localhost/names.dets"));
        String::from_utf8_lossy(&names.unwrap_or_default()).contains(&format!("%2F_{queue}"))
    }

    fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("server.log")).unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.ports[0]
    }

    pub fn url(&self) -> String {
        format!("amqp://thallo:{}@127.0.0.1:{}/", Self::PASSWORD, self.port())
    }

    /// The broker's folder. It has `ca.crt`, `client.crt` and `client.key`, which an AMQPS client needs.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn tls_url(&self) -> String {
        format!("amqps://thallo:{}@127.0.0.1:{}/", Self::PASSWORD, self.ports[1])
    }

    /// Starts the broker, and tries again for as long as another socket has taken one of its ports first.
    fn launch(&mut self, next_ports: impl Fn([u16; 4]) -> [u16; 4]) {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            self.kill();
            self.ports = next_ports(self.ports);
            self.spawn();
            let log = loop {
                let log = self.log();
                if log.contains("Server startup complete") {
                    return;
                } else if log.contains("EXITED") || Instant::now() > deadline {
                    break log;
                }
                std::thread::sleep(Duration::from_millis(50));
            };
            let taken = ["eaddrinuse", "already in use", "in use by"].iter().any(|sign| log.contains(sign));
            assert!(
                taken && Instant::now() < deadline,
                "RabbitMQ, which scripts/test-tools installs, did not start:\n{log}"
            );
        }
    }

    fn spawn(&mut self) {
        let (dir, [amqp, amqps, distribution, epmd]) = (self.dir.path(), self.ports);
        let (folder, password) = (dir.display(), Self::PASSWORD);
        let settings = [
            format!("listeners.tcp.1 = 127.0.0.1:{amqp}\nlisteners.ssl.1 = 127.0.0.1:{amqps}"),
            format!("default_user = thallo\ndefault_pass = {password}\nlog.console = true\nlog.file = false"),
            format!("ssl_options.certfile = {folder}/server.crt\nssl_options.keyfile = {folder}/server.key"),
            format!("ssl_options.cacertfile = {folder}/ca.crt\nssl_options.verify = verify_peer"),
            "ssl_options.fail_if_no_peer_cert = true\n".into(),
        ]
        .join("\n");
        fs::write(dir.join("rabbitmq.conf"), settings).expect("a settings file");
        fs::write(dir.join("plugins"), "[].").expect("a list of plugins");
        let log = File::create(dir.join("server.log")).expect("a log file");
        let start = |program: &str| {
            CleanupShell::server(|sh| {
                sh.arg(program).current_dir(dir).env("HOME", dir);
                sh.stdout(log.try_clone().expect("a log file")).stderr(log.try_clone().expect("a log file"));
                sh.env("ERL_EPMD_ADDRESS", "127.0.0.1").env("ERL_EPMD_PORT", epmd.to_string());
                for (name, file) in [
                    ("CONFIG_FILE", "rabbitmq.conf"),
                    ("CONF_ENV_FILE", "none"),
                    ("ADVANCED_CONFIG_FILE", "none.config"),
                    ("ENABLED_PLUGINS_FILE", "plugins"),
                    ("MNESIA_BASE", "data"),
                    ("LOG_BASE", "logs"),
                ] {
                    sh.env(format!("RABBITMQ_{name}"), dir.join(file));
                }
                // With input allowed, the start script replaces itself with the broker, so a kill reaches the broker.
                sh.env("RABBITMQ_ALLOW_INPUT", "1").env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_ARGS);
                sh.env("RABBITMQ_NODENAME", "test@localhost").env("RABBITMQ_DIST_PORT", distribution.to_string())
            })
        };
        // The `rabbitmq-server` that Debian puts on PATH runs only as root, and on the system's files.
        let debian = Some("/usr/lib/rabbitmq/bin/rabbitmq-server").filter(|path| Path::new(path).exists());
        (self.epmd, self.broker) = (Some(start("epmd")), Some(start(debian.unwrap_or("rabbitmq-server"))));
    }
}
