//! The `proxy` setting. The names here end in `.test`, and only the proxy is ever told them.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::http::{get, server};
use super::streams::Certificates;
use super::*;
use crate::capability::bindings::thallo::plugin::http::Host;

/// The user `me` and the password `hunter2@`.
const CREDENTIALS: &str = "Basic bWU6aHVudGVyMkA=";

fn behind(port: u16, origins: &str, rest: &str) -> Capabilities {
    job(&grants(&format!("http = [{origins}]\nproxy = 'http://me:hunter2%40@127.0.0.1:{port}'\n{rest}")))
}

#[tokio::test]
async fn plain_http_is_sent_to_the_proxy_once_it_is_granted() {
    let (proxy, local) = (WebServer::start(|_| WebReply::new(200, "by proxy")), server());
    let mut job = behind(proxy.port(), &format!("'http://api.test', '{}'", local.url()), "");
    assert_eq!(job.send(get("http://api.test/a?b")).await.unwrap().body, b"by proxy");
    assert_error(job.send(get("http://other.test/")).await, "Denied", "`plugin.p.http`");
    assert_eq!(job.send(get(local.url())).await.unwrap().status, 418);

    let [seen] = &proxy.requests()[..] else { panic!("{:?}", proxy.requests()) };
    assert_eq!((&*seen.path, seen.header("proxy-authorization")), ("http://api.test/a?b", Some(CREDENTIALS)));
    assert_eq!(local.requests()[0].header("proxy-authorization"), None);
}

#[tokio::test]
async fn https_goes_through_a_tunnel_and_is_verified_by_its_own_name() {
    let certificates = Certificates::new();
    let server = WebServer::start_with(Some(certificates.server()), |_| WebReply::new(200, ""));
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut job = behind(proxy.local_addr().unwrap().port(), "'https://api.test'", &certificates.grant());
    let tunnel = async {
        let (mut client, mut head) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
        while !head.ends_with("\r\n\r\n") {
            client.read_line(&mut head).await.unwrap();
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let _ =
            copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", server.port())).await.unwrap()).await;
        head
    };
    let (head, response) = tokio::join!(tunnel, job.send(get("https://api.test/secret")));
    assert!(head.starts_with("CONNECT api.test:443 HTTP/1.1\r\n") && head.contains(CREDENTIALS), "{head}");
    assert_error(response, "Failed", "not valid for name \"api.test\"");
}

#[tokio::test]
async fn a_proxy_opens_no_private_address_to_public() {
    let (proxy, private) = (server(), server());
    let mut job = behind(proxy.port(), "'public'", "");
    for origin in [private.url(), format!("http://localhost:{}", private.port())] {
        assert_error(job.send(get(origin)).await, "Denied", "`plugin.p.http`");
    }
    assert_eq!((proxy.connections(), private.connections()), (0, 0));
}

#[test]
fn a_proxy_that_could_not_be_used_is_refused_and_not_quoted() {
    for url in ["proxy:3128", "socks5://me:hunter2@proxy", "http://me:hunter2/@proxy"] {
        let error = toml::from_str::<crate::config::PluginConfig>(&format!("proxy = '{url}'")).unwrap_err();
        assert_eq!(error.message(), "expected http://[USER:PASSWORD@]HOST:PORT");
    }
}
