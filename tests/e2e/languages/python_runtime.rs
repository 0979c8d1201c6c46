//! Sockets, TLS, threads and asyncio in a Python plugin. The package python_runtime/ has the tasks.
//!
//! A Python build is slow, so these tests use the one that python.rs makes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{append, assert_has, succeed};
use crate::harness::{
    ANY_PORT, Process, RedisServer, Site, Store, WebReply, WebServer, certify, eventually, free_port, root, until,
};

/// Adds the tasks to the site's project `hello`.
pub fn add_to(site: &Site) {
    let package = site.path("hello/python_runtime");
    fs::create_dir(&package).unwrap();
    for entry in fs::read_dir(root().join("tests/e2e/languages/python_runtime")).unwrap() {
        let file = entry.unwrap().path();
        if file.is_file() {
            fs::copy(&file, package.join(file.file_name().unwrap())).unwrap();
        }
    }
    append(site, "hello/plugin.py", "import python_runtime\n");
}

pub fn check(plugin: &[u8]) {
    let fixture = Fixture::new(plugin);
    fixture.every_check_of_the_plugin_passes();
    fixture.requests_overlap_in_tasks_and_in_threads();
    fixture.top_level_code_sees_the_grant_and_instances_differ();
    fixture.nothing_that_a_job_leaves_runs_in_the_next();
    fixture.a_background_thread_finishes_before_its_job_ends();
    fixture.errors_keep_their_cause();
}

/// A node that runs one job at a time, with the plugin as `p`.
struct Fixture {
    _node: Process,
    site: Site,
    _web: WebServer,
    /// Each holds its replies until it is released.
    holding: [WebServer; 2],
    redis: RedisServer,
}

impl Fixture {
    fn new(plugin: &[u8]) -> Self {
        let site = Site::new(Store::Sqlite);
        let keys = site.path("keys");
        fs::create_dir(&keys).unwrap();
        // The plugin's `ca` is the authority `granted`. Only a TLS context that loads the authority `private` itself
        // trusts the certificates of that one.
        for (authority, holders) in [("granted", &["web"][..]), ("private", &["redis", "client"])] {
            certify(&keys, authority, None);
            holders.iter().for_each(|name| certify(&keys, name, Some(authority)));
        }
        let web = WebServer::start_with(Some(server_config(&keys)), |request| {
            let reply = WebReply::new(200, request.body.clone());
            if request.path == "/never" { reply.held() } else { reply }
        });
        let holding =
            [(); 2].map(|()| WebServer::start_with(Some(server_config(&keys)), |_| WebReply::new(200, "").held()));
        let [certificate, key, authority] =
            ["redis.crt", "redis.key", "private.crt"].map(|name| keys.join(name).display().to_string());
        let redis = RedisServer::start(&[
            "--tls-port",
            ANY_PORT,
            "--tls-cert-file",
            &certificate,
            "--tls-key-file",
            &key,
            "--tls-ca-cert-file",
            &authority,
        ]);
        let (_, tls_port): (String, u16) = redis.query(&["CONFIG", "GET", "tls-port"]);
        let ports = [redis.port(), tls_port, start_starttls_server(server_config(&keys)), free_port()];
        let [plain, tls, starttls, closed] = ports;
        site.configure(&format!(
            "[partition.default]\nconcurrency = 1\n[plugin.p]\nca = 'keys/granted.crt'\nhttp = {http:?}\ntcp = {tcp:?}\n\
             dirs = [{{ host = 'keys', guest = '/keys' }}]\nsql = {{ main = 'sqlite:app.db' }}\nredis = {{ cache = {cache:?} }}\n\
             [plugin.p.env]\nTOKEN = 'granted'\nWEB = {web:?}\nREDIS = '{plain}'\nREDIS_TLS = '{tls}'\n\
             STARTTLS = '{starttls}'\nCLOSED = '{closed}'\nSTRANGER = '{stranger}'",
            http = [web.url(), holding[0].url(), holding[1].url()],
            tcp = ports.map(|port| format!("127.0.0.1:{port}")),
            cache = redis.url(),
            web = web.url(),
            stranger = free_port(),
        ));
        site.write("app.db", "");
        site.write("plugins/p.wasm", plugin);
        Self { _node: site.node("a"), site, _web: web, holding, redis }
    }

    fn run(&self, task: &str, payload: Value) -> Value {
        succeed(&self.site, task, payload)["result"].take()
    }

    /// Gives the job once it has ended, however it did.
    fn ended(&self, id: &str) -> Value {
        eventually("the job has ended", || Some(self.site.job(id)).filter(|job| job["finished_at"].is_string()))
    }

    fn every_check_of_the_plugin_passes(&self) {
        let names: Vec<String> = serde_json::from_value(self.run("p.checks", Value::Null)).unwrap();
        assert!(names.len() > 20, "{names:?}");
        let jobs = names.iter().map(|name| json!({"task": "p.run_check", "payload": name, "max_attempts": 1}));
        let failures: Vec<_> = (names.iter().zip(self.site.enqueue_all(jobs)))
            .filter_map(|(name, id)| Some(format!("{name}: {}", self.ended(&id)["error"].as_str()?)))
            .collect();
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    }

    fn requests_overlap_in_tasks_and_in_threads(&self) {
        for (task, server) in ["p.overlap_tasks", "p.overlap_threads"].into_iter().zip(&self.holding) {
            let id = self.site.enqueue(json!({"task": task, "payload": server.url()}));
            until("all four requests wait at the server", || server.requests().len() == 4);
            server.release();
            assert_eq!(self.site.await_state(&id, "succeeded")["result"], json!([200, 200, 200, 200]));
        }
    }

    fn top_level_code_sees_the_grant_and_instances_differ(&self) {
        let first = self.run("p.instance", Value::Null);
        let second: Value = serde_json::from_str(&self.site.ok(&["exec", "plugins/p.wasm", "instance"])).unwrap();
        assert_eq!([&first["token"], &second["token"]], ["granted", "granted"]);
        assert!((0..3).all(|index| first["own"][index] != second["own"][index]), "{first} {second}");
    }

    fn nothing_that_a_job_leaves_runs_in_the_next(&self) {
        let cleared_up = ["task", "timer", "idle pool", "watched socket"];
        for what in cleared_up.into_iter().chain(["stubborn task", "thread", "busy pool", "unwatched socket"]) {
            let pid = self.run("p.leave", json!(what));
            let next = self.run("p.follow", Value::Null);
            assert_eq!(next["ran"], json!([]), "{what}");
            assert_eq!(next["pid"] == pid, cleared_up.contains(&what), "whether the instance stays warm: {what}");
        }
    }

    fn a_background_thread_finishes_before_its_job_ends(&self) {
        self.run("p.send_in_the_background", Value::Null);
        assert_eq!(self.redis.query::<String>(&["GET", "sent"]), "yes");
    }

    fn errors_keep_their_cause(&self) {
        let denied = self.ended(&self.site.enqueue(json!({"task": "p.hide_a_denial", "max_attempts": 1})));
        let (first, traceback) = denied["error"].as_str().unwrap().split_once('\n').unwrap();
        assert_has(first, "RuntimeError: connection error");
        assert_has(first, "plugin.p.tcp");
        assert_has(traceback, "File \"python_runtime/network.py\"");

        let fatal = self.site.await_state(&self.site.enqueue(json!({"task": "p.fail_in_a_group"})), "dead");
        assert_eq!(json!([fatal["error"], fatal["attempt"]]), json!(["as asked", 1]));
    }
}

fn server_config(keys: &Path) -> ServerConfig {
    let chain = vec![CertificateDer::from_pem_file(keys.join("web.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(keys.join("web.key")).unwrap();
    #[allow(deprecated, reason = "the build has only one provider")]
    ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap()
}

/// Serves two clients. It answers `start` with `go`, starts TLS, and gives one line back in capitals.
fn start_starttls_server(config: ServerConfig) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, config) = (listener.local_addr().unwrap().port(), Arc::new(config));
    let serve = move |mut socket: TcpStream| -> io::Result<()> {
        socket.read_exact(&mut [0; b"start\n".len()])?;
        socket.write_all(b"go\n")?;
        let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket));
        let mut line = String::new();
        stream.read_line(&mut line)?;
        stream.get_mut().write_all(line.to_uppercase().as_bytes())?;
        stream.get_mut().conn.send_close_notify();
        stream.get_mut().flush()
    };
    thread::spawn(move || listener.incoming().take(2).try_for_each(|socket| serve(socket?)));
    port
}
