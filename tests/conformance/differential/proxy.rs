//! Stands between a store and Redis, and edits each script on its way. So the product needs no hooks for these tests.
//!
//! Every script gets its time from a key, and no longer from Redis's clock. It may get a fault too.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use super::faults::Fault;
use crate::redis_server::RedisServer;

pub const CLOCK_KEY: &str = "test:clock";

pub struct Proxy {
    pub url: String,
    editor: Arc<Editor>,
}

struct Editor {
    fault: Option<&'static Fault>,
    has_planted: AtomicBool,
    /// The hash of each script that has passed, and that of its edited form.
    hashes: Mutex<HashMap<Vec<u8>, Vec<u8>>>,
}

/// Its threads end with the test's process.
pub fn start(server: &RedisServer, fault: Option<&'static Fault>) -> Proxy {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let editor = Arc::new(Editor { fault, has_planted: false.into(), hashes: Mutex::default() });
    let (proxy, port) = (Proxy { url: format!("redis://{}", listener.local_addr().unwrap()), editor }, server.port());
    let editor = proxy.editor.clone();
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let (server, editor) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), editor.clone());
            [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            let (mut replies, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut replies, &mut to_client));
            thread::spawn(move || editor.forward(client, server));
        }
    });
    proxy
}

impl Proxy {
    /// Whether any script has had the text that the fault replaces.
    pub fn has_planted(&self) -> bool {
        self.editor.has_planted.load(Ordering::Relaxed)
    }
}

impl Editor {
    /// Passes commands on until the client hangs up.
    fn forward(&self, client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        let mut parser = redis::Parser::new();
        while let Ok(command) = parser.parse_value(&client) {
            let mut words: Vec<Vec<u8>> = redis::from_redis_value(command).unwrap();
            match &mut words[..] {
                [script, load, source] if script == b"SCRIPT" && load == b"LOAD" => self.edit(source),
                [evalsha, hash, ..] if evalsha == b"EVALSHA" => {
                    *hash = self.hashes.lock().unwrap().get(hash).unwrap_or(hash).clone();
                }
                _ => {}
            }
            let mut command = redis::Cmd::new();
            words.iter().for_each(|word| _ = command.arg(&word[..]));
            server.write_all(&command.get_packed_command())?;
        }
        server.shutdown(Shutdown::Both)
    }

    fn edit(&self, source: &mut Vec<u8>) {
        let original = String::from_utf8(source.clone()).unwrap();
        assert!(original.contains("redis.call('TIME')"));
        let clock = format!("redis.call('HMGET', '{CLOCK_KEY}', 'seconds', 'micros')");
        let mut edited = original.replace("redis.call('TIME')", &clock);
        if let Some(fault) = self.fault.filter(|fault| edited.contains(fault.right)) {
            assert_eq!(edited.matches(fault.right).count(), 1, "the text of this fault is ambiguous: {}", fault.name);
            edited = edited.replace(fault.right, fault.wrong);
            self.has_planted.store(true, Ordering::Relaxed);
        }
        let hash = |source: &str| redis::Script::new(source).get_hash().into();
        self.hashes.lock().unwrap().insert(hash(&original), hash(&edited));
        *source = edited.into();
    }
}
