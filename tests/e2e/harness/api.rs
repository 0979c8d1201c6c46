//! A node's HTTP listener, on a port that the system chose, and plain requests to it.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{Process, Site, WAIT_TIMEOUT};

const BEFORE_ADDRESS_IN_LOG: &str = "are at http://";

#[derive(Clone)]
pub struct Api {
    pub address: String,
    /// Header lines that are sent with every request. A `host` line replaces the default one.
    headers: Vec<String>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers, in lower case.
    pub head: String,
    pub body: String,
}

impl Site {
    /// Starts a node that serves HTTP, and waits until it has joined.
    #[track_caller]
    pub fn serve(&self, name: &str) -> (Process, Api) {
        let mut node = self.node_with(name, &["--listen", "127.0.0.1:0"]);
        let api = Api::of(&mut node);
        (node, api)
    }
}

impl Api {
    #[track_caller]
    pub fn of(node: &mut Process) -> Self {
        node.await_log(BEFORE_ADDRESS_IN_LOG);
        let log = node.log();
        let address = log.split_once(BEFORE_ADDRESS_IN_LOG).unwrap().1.split(['\n', '"']).next().unwrap();
        Self::at(address)
    }

    pub fn at(address: &str) -> Self {
        Self { address: address.into(), headers: Vec::new() }
    }

    /// Returns a client that also sends `header`, which is a whole line with its name in lower case.
    pub fn with(&self, header: &str) -> Self {
        Self { address: self.address.clone(), headers: [&self.headers[..], &[header.into()]].concat() }
    }

    /// Connects and sends a request's head. The caller writes the body, of `length` bytes.
    pub fn open(&self, method: &str, path: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let mut lines = vec![format!("{method} {path} HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}")];
        lines.extend(self.headers.clone());
        if !self.headers.iter().any(|header| header.starts_with("host:")) {
            lines.push(format!("host: {}", self.address));
        }
        stream.write_all((lines.join("\r\n") + "\r\n\r\n").as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, method: &str, path: &str, body: impl ToString) -> Response {
        let body = body.to_string();
        let mut stream = self.open(method, path, body.len());
        stream.write_all(body.as_bytes()).unwrap();
        Response::read(stream)
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Response {
        self.send("POST", path, body)
    }
}

/// Fails the test if the body was cut short.
fn join_chunks(mut chunks: &str) -> String {
    let mut body = String::new();
    loop {
        let (size, rest) = chunks.split_once("\r\n").expect("the body lacks its last chunk");
        match usize::from_str_radix(size, 16).unwrap() {
            0 => return body,
            size => {
                body += &rest[..size];
                chunks = &rest[size + 2..];
            }
        }
    }
}

impl Response {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("not an answer: {text:?}"));
        let head = head.to_lowercase();
        let body = if head.contains("transfer-encoding: chunked") { join_chunks(body) } else { body.into() };
        Self { status: head[9..12].parse().unwrap(), head, body }
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    /// Checks the status, the error's code, and that its message holds `cause`.
    #[track_caller]
    pub fn refuses(&self, status: u16, code: &str, cause: &str) {
        let error = &self.json(status)["error"];
        assert!(error["code"] == code && error["message"].as_str().unwrap().contains(cause), "{error}");
    }
}
