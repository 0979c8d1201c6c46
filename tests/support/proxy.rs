//! A TCP proxy between two loopback ports, which a test can break in the ways that networks break.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// What the proxy does with traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Open,
    /// Connections are closed, new ones too.
    Cut,
    /// Sockets stay open and nothing gets through. A connection that lost bytes stays silent for good.
    Blackholed,
    /// Like `Blackholed`, but only for replies: the server still gets every request.
    RepliesLost,
    /// Traffic waits until the flow changes, and then arrives, even if its sender has hung up.
    Delayed,
    /// Each connection carries this many bytes a second in each direction.
    Slow(u32),
}

/// Stops when dropped.
pub struct Proxy {
    port: u16,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    flow: Flow,
    delay_from: Option<Vec<u8>>,
    delay_after: Option<usize>,
    target: u16,
    sockets: Vec<TcpStream>,
    stopped: bool,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shared = Shared {
            flow: Flow::Open,
            delay_from: None,
            delay_after: None,
            target,
            sockets: Vec::new(),
            stopped: false,
        };
        let shared = Arc::new(Mutex::new(shared));
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.lock().unwrap().stopped) {
                // If the target is down, the client is dropped, which is how it learns of that.
                let _ = connect_to_target(client, &shared);
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn set(&self, flow: Flow) {
        let mut shared = self.shared.lock().unwrap();
        shared.flow = flow;
        if flow == Flow::Cut {
            shared.sockets.drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        }
    }

    /// Switches to [`Flow::Delayed`] at the first request that contains `text`. That request is delayed too.
    pub fn delay_from(&self, text: &str) {
        self.shared.lock().unwrap().delay_from = Some(text.into());
    }

    /// Switches to [`Flow::Delayed`] once `count` more requests and replies have passed.
    pub fn delay_after(&self, count: usize) {
        self.shared.lock().unwrap().delay_after = Some(count);
    }

    pub fn flow(&self) -> Flow {
        self.shared.lock().unwrap().flow
    }

    /// Sends new connections to another port.
    pub fn retarget(&self, target: u16) {
        self.shared.lock().unwrap().target = target;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.lock().unwrap().stopped = true;
        self.set(Flow::Cut);
        // This wakes the thread that accepts, so that it ends. If it fails, that thread has ended already.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn connect_to_target(client: TcpStream, shared: &Arc<Mutex<Shared>>) -> std::io::Result<()> {
    let mut state = shared.lock().unwrap();
    if state.flow == Flow::Cut {
        return Ok(());
    }
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, state.target))?;
    state.sockets.retain(|socket| socket.peer_addr().is_ok());
    for (from, to, is_reply) in [(&client, &server, false), (&server, &client, true)] {
        to.set_nodelay(true)?;
        state.sockets.push(from.try_clone()?);
        let (from, to, shared) = (from.try_clone()?, to.try_clone()?, shared.clone());
        std::thread::spawn(move || forward(from, to, is_reply, &shared));
    }
    Ok(())
}

fn forward(mut from: TcpStream, mut to: TcpStream, is_reply: bool, shared: &Mutex<Shared>) {
    let (mut buffer, mut silent) = (vec![0; 64 << 10], false);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let flow = await_flow(&buffer[..count], is_reply, shared);
        if let Flow::Slow(bytes_per_second) = flow {
            std::thread::sleep(std::time::Duration::from_secs(count as u64) / bytes_per_second);
        }
        silent |= flow == Flow::Blackholed || (flow == Flow::RepliesLost && is_reply);
        if !silent && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

/// Waits out a delay, and gives the flow that applies to `bytes`.
fn await_flow(bytes: &[u8], is_reply: bool, shared: &Mutex<Shared>) -> Flow {
    let mut state = shared.lock().unwrap();
    if state.delay_from.take_if(|text| !is_reply && bytes.windows(text.len()).any(|part| part == *text)).is_some() {
        state.flow = Flow::Delayed;
    }
    if state.delay_after == Some(0) {
        state.flow = Flow::Delayed;
    }
    state.delay_after = state.delay_after.and_then(|count| count.checked_sub(1));
    while state.flow == Flow::Delayed {
        drop(state);
        std::thread::sleep(std::time::Duration::from_millis(10));
        state = shared.lock().unwrap();
    }
    state.flow
}
