//! Streams under the `tcp` grant.

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::config::{PluginConfig, RedisStore};

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A job, its stream, and the server's end of that.
async fn pair(rest: &str) -> (Capabilities, u32, TcpStream) {
    let (listener, port) = listen().await;
    let mut job = job(&grants(&format!("tcp = ['127.0.0.1:{port}']\n{rest}")));
    let id = open(&mut job, "127.0.0.1", port).await.unwrap();
    (job, id, listener.accept().await.unwrap().0)
}

#[tokio::test]
async fn megabytes_go_both_ways_and_each_side_can_end_its_half() {
    let (mut job, id, mut server) = pair("").await;
    assert!(job.running().unwrap().has_reached_outside());
    assert_eq!(job.read(id, 1).unwrap(), None);
    let text: String = (0..500_000).map(|number| format!("{number},")).collect();
    let echo = async move {
        let mut bytes = Vec::new();
        server.read_to_end(&mut bytes).await.unwrap();
        server.write_all(&bytes).await.unwrap();
    };
    let talk = async {
        send_all(&mut job, id, &text).await.unwrap();
        job.shutdown(id);
        assert_fails(job.write(id, vec![1]), ErrorKind::Closed, "closed");
        read_until(&mut job, id, "").await.unwrap()
    };
    assert!(tokio::join!(echo, talk).1 == text);
}

#[tokio::test]
async fn only_a_granted_host_and_port_is_reached() {
    let ((listener, port), other) = (listen().await, redis::free_port());
    let mut job = job(&grants(&format!("tcp = ['127.0.0.1:{other}']\nhttp = ['public']")));
    let advice = format!("add \"127.0.0.1:{port}\" to `plugin.p.tcp`");
    assert_fails(job.connect("127.0.0.1".into(), port), ErrorKind::Denied, &advice);
    assert!(logged(&job).contains(&advice));
    assert_fails(job.connect("a b/c".into(), port), ErrorKind::Invalid, "neither a host's name nor an address");
    assert_fails(open(&mut job, "127.0.0.1", other).await, ErrorKind::Refused, &format!("TCP to 127.0.0.1:{other}"));
    stays_pending(listener.accept()).await;
}

#[tokio::test]
async fn neither_a_store_nor_the_api_is_reached_under_another_name() {
    let ((store, store_port), (_api, api_port)) = (listen().await, listen().await);
    let table = format!("tcp = ['127.0.0.1:{store_port}', 'localhost:{api_port}']");
    let mut config: PluginConfig = toml::from_str(&table).unwrap();
    config.redis_stores =
        vec![RedisStore { db: 0, namespace: "n".into(), hosts: vec![("localhost".into(), store_port)] }];
    config.node_api = Some(([0, 0, 0, 0], api_port).into());
    let mut job = job(&Grants::new("p".parse().unwrap(), config));
    assert_fails(open(&mut job, "127.0.0.1", store_port).await, ErrorKind::Denied, "holds a store");
    assert_fails(open(&mut job, "localhost", api_port).await, ErrorKind::Denied, "the node's own API");
    assert_eq!(store.accept().await.unwrap().0.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_job_sends_its_last_bytes_and_the_next_finds_the_stream_closed() {
    let (mut job, id, mut server) = pair("").await;
    assert_eq!(job.write(id, b"last words".into()).unwrap(), 10);
    job.close(id);
    assert!(job.has_unsent());
    job.flush_streams().await;
    job.end();
    let mut heard = String::new();
    server.read_to_string(&mut heard).await.unwrap();
    assert_eq!(heard, "last words");

    let (mut job, id, mut server) = pair("").await;
    server.write_all(b"for the first job").await.unwrap();
    wait(&mut job, vec![readable(id)]).await;
    job.end();
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    job.begin(&call("main", "").into());
    assert_eq!(read_until(&mut job, id, "").await.unwrap(), "");
    assert_fails(job.write(id, vec![1]), ErrorKind::Closed, "closed");
}

#[tokio::test]
async fn a_suspended_job_sends_nothing_and_its_timers_stand_still() {
    let (mut job, id, mut server) = pair("").await;
    let gate = job.running().unwrap().gate.clone();
    job.write(id, vec![7]).unwrap();
    gate.open_until(Duration::ZERO);
    let time = job.monotonic_ns();
    stays_pending(
        futures_util::future::select(Box::pin(server.read_u8()), Box::pin(job.wait(Vec::new(), Some(1)))).map(drop),
    )
    .await;
    assert_eq!(job.monotonic_ns(), time);
    gate.open_until(Duration::MAX);
    assert_eq!(server.read_u8().await.unwrap(), 7);
}

#[tokio::test]
async fn a_job_has_only_so_many_sockets() {
    let (_listener, port) = listen().await;
    let mut job = job(&grants(&format!("tcp = ['127.0.0.1:{port}']")));
    let ids: Vec<_> = (0..64).map(|_| job.connect("127.0.0.1".into(), port).unwrap()).collect();
    assert_fails(job.connect("127.0.0.1".into(), port), ErrorKind::TooLarge, "at most 64");
    job.close(ids[0]);
    job.connect("127.0.0.1".into(), port).unwrap();
}

#[tokio::test]
async fn starttls_encrypts_from_there_on_and_can_show_a_client_certificate() {
    let certificates = Certificates::new();
    let (mut job, id, mut server) = pair(&certificates.grant()).await;
    let acceptor = TlsAcceptor::from(Arc::new(certificates.server()));
    let serve = async {
        assert_eq!(server.read_u8().await.unwrap(), b'S');
        let mut server = acceptor.accept(server).await.unwrap();
        assert!(server.get_ref().1.peer_certificates().is_some());
        server.write_all(b"secret").await.unwrap();
        server.flush().await.unwrap();
    };
    let talk = async {
        job.write(id, b"S".into()).unwrap();
        let identity = Some(certificates.pem("client.crt") + &certificates.pem("client.key"));
        encrypt(&mut job, id, TlsOptions { identity, ..verified() }).await.unwrap();
        read_until(&mut job, id, "secret").await.unwrap()
    };
    assert_eq!(tokio::join!(serve, talk).1, "secret");
    assert_eq!(job.session(id).unwrap().version, "TLSv1.3");
}

#[tokio::test]
async fn plain_text_that_is_slipped_in_before_tls_is_never_read() {
    let (mut job, id, mut server) = pair("").await;
    server.write_all(b"go\nforged").await.unwrap();
    wait(&mut job, vec![readable(id)]).await;
    assert_eq!(job.read(id, 3).unwrap().unwrap(), b"go\n");
    job.start_tls(id, verified()).unwrap();
    assert_fails(read_until(&mut job, id, "").await, ErrorKind::Tls, "plain text");
}

#[tokio::test]
async fn a_server_is_verified_as_far_as_the_guest_asks() {
    let (own, foreign) = (Certificates::new(), Certificates::new());
    let server = WebServer::start_with(Some(own.server()), |_| WebReply::new(200, ""));
    let (ca, other_ca, other_name) = (Some(own.pem("ca.crt")), Some(foreign.pem("ca.crt")), Some("other.test".into()));
    for (grant, verification, authorities, server_name, refusal) in [
        (String::new(), Verification::Full, None, None, Some("`plugin.p.ca`")),
        (String::new(), Verification::Full, ca.clone(), None, None),
        (own.grant(), Verification::Full, other_ca, None, Some("invalid peer certificate")),
        (own.grant(), Verification::Full, None, other_name.clone(), Some("not valid for name")),
        (own.grant(), Verification::Authority, None, other_name.clone(), None),
        (String::new(), Verification::Authority, None, None, Some("UnknownIssuer")),
        (String::new(), Verification::None, None, other_name, None),
    ] {
        let mut job = job(&grants(&format!("tcp = ['127.0.0.1:{}']\n{grant}", server.port())));
        let id = job.connect("127.0.0.1".into(), server.port()).unwrap();
        let result = encrypt(&mut job, id, TlsOptions { verification, authorities, server_name, ..verified() }).await;
        match refusal {
            Some(cause) => assert_fails(result, ErrorKind::Certificate, cause),
            None => assert_eq!(result.unwrap(), id),
        }
    }
}
