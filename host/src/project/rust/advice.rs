//! Why well-known crates do not run in the sandbox, and what to use in their place.
//!
//! This only improves a message. No build is refused because a crate is listed here.

use super::graph::Graph;
use super::target::WITHOUT_WASI;

pub struct Advice {
    /// A name that ends in `*` stands for every crate whose name has that prefix.
    crates: &'static [&'static str],
    applies: When,
    /// Whether the crate may compile, and then fail in a job.
    pub fails_at_run_time: bool,
    /// The rest of a sentence that starts with the crate's name.
    pub text: &'static str,
}

enum When {
    Always,
    WithAnyFeature(&'static [&'static str]),
    WithoutWasi,
}

const fn sockets(crates: &'static [&'static str], text: &'static str) -> Advice {
    Advice { crates, applies: When::Always, fails_at_run_time: true, text }
}

const fn when(applies: When, crates: &'static [&'static str], text: &'static str) -> Advice {
    Advice { crates, applies, fails_at_run_time: false, text }
}

const ADVICE: &[Advice] = &[
    sockets(
        &["reqwest", "ureq", "isahc", "surf", "attohttpc", "minreq", "curl", "awc"],
        "needs sockets or a browser. Use `ctx.http()`, whose builder is much like reqwest's",
    ),
    sockets(
        &["sqlx", "sea-orm", "postgres", "mysql", "mysql_async", "pq-sys", "mysqlclient-sys"],
        "opens sockets of its own. Use `ctx.sql(name)`",
    ),
    sockets(&["redis", "fred"], "opens sockets of its own. Use `ctx.redis(name)`"),
    Advice {
        applies: When::WithAnyFeature(&["smtp-transport"]),
        ..sockets(
            &["lettre"],
            "opens sockets of its own in `smtp-transport`. Give it `default-features = false, features = [\"builder\"]`, \
             and send with async-smtp over `ctx.connect(host, port)`",
        )
    },
    when(
        When::Always,
        &["aws-sdk-*", "aws-config", "rust-s3", "object_store"],
        "brings its own sockets and TLS. Sign requests with rusty-s3 or aws-sigv4, and send them with `ctx.http()`",
    ),
    when(
        When::WithAnyFeature(&["net", "fs", "process", "signal", "io-std", "rt-multi-thread"]),
        &["tokio"],
        "has no sockets, files or threads here. Keep to its features `sync`, `macros` and `io-util`: an `async fn` \
         handler needs no runtime, and has `ctx.connect` and `ctx.sleep`",
    ),
    when(
        When::Always,
        &["mio", "socket2", "async-io", "async-std", "smol"],
        "needs the system's sockets. Use `ctx.connect(host, port)`, whose streams have the usual I/O traits",
    ),
    when(
        When::Always,
        &["openssl", "openssl-sys", "native-tls", "boring-sys"],
        "links a C library of the system. The node does TLS, in `ctx.http()` and `start_tls`. \
         For hashes and signatures, use RustCrypto's crates, such as sha2, hmac, rsa and p256",
    ),
    when(
        When::Always,
        &["ring", "aws-lc-sys", "aws-lc-rs"],
        "has C code, which needs clang and a C library for WebAssembly, as in the WASI SDK. The node does TLS, in \
         `ctx.http()` and `start_tls`. For hashes and signatures, use RustCrypto's crates, such as sha2, hmac, rsa and p256",
    ),
    when(
        When::Always,
        &["rusqlite", "libsqlite3-sys"],
        "links SQLite's C code. Use `ctx.sql(name)` with an `sqlite:` grant",
    ),
    when(
        When::Always,
        &["libz-sys", "zstd-sys", "bzip2-sys", "lzma-sys"],
        "has C code. Use a crate in Rust: flate2 with its default features, ruzstd, bzip2 0.6 or lzma-rs",
    ),
    when(
        When::WithoutWasi,
        &["chrono"],
        "asks a browser for the time on this target. Run `rustup target add wasm32-wasip2`, or give it \
         `default-features = false, features = [\"std\", \"serde\"]` and take the time from `ctx.now()`",
    ),
    when(
        When::WithoutWasi,
        &["getrandom", "uuid"],
        "has no source of randomness on this target. Run `rustup target add wasm32-wasip2`, and leave its features \
         `js` and `wasm_js` off",
    ),
];

pub fn find(graph: &Graph, target: &str, name: &str) -> Option<&'static Advice> {
    let is_named = |known: &&str| known.strip_suffix('*').map_or(*known == name, |start| name.starts_with(start));
    ADVICE.iter().filter(|advice| name != graph.root && advice.crates.iter().any(is_named)).find(|advice| match advice
        .applies
    {
        When::Always => true,
        When::WithAnyFeature(features) => features.iter().any(|feature| graph.has_feature(name, feature)),
        When::WithoutWasi => target == WITHOUT_WASI,
    })
}
