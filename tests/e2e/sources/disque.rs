//! Disque. The test against a recording of the real server's replies always runs. The others need the server itself,
//! and run only with `--ignored`.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use thallo_core::source::Source;

use super::{echoed, echoes, site_for};
use crate::harness::{DisqueServer, Feed, Kind, Server, Store, block_on, root, until};

/// With `THALLO_TEST_RECORD=1`, the test against the real server writes this file anew.
const RECORDING: &str = "tests/fixtures/disque.jsonl";

/// Who spoke, `client` or `server`, and what was said.
type Transcript = Vec<(String, String)>;

/// Has a source use each of Disque's commands. `run_directly` runs a command on the real server, where it is not
/// recorded, and says whether it succeeded. In a replay it does nothing.
fn use_each_command(port: u16, run_directly: impl Fn(&[&str]) -> bool) {
    let config = format!("disque://127.0.0.1:{port}").as_str().into();
    run_directly(&["ADDJOB", "q", "not yet due", "0", "DELAY", "9999"]);
    run_directly(&["ADDJOB", "q", "left behind", "0"]);
    run_directly(&["GETJOB", "FROM", "q"]);
    block_on(async {
        let mut source = Source::open(&config, &"q".parse().unwrap()).await.unwrap();
        assert!(source.take_over().await.unwrap());
        source.publish(&["one".into(), "two\r\n".into()]).await.unwrap();
        assert_eq!(source.waiting().await.unwrap(), 3);
        run_directly(&["ADDJOB", "q", "short-lived", "0", "TTL", "6", "RETRY", "100"]);
        let messages = source.receive(10, Duration::from_secs(1)).await.unwrap();
        let bodies: Vec<_> = messages.iter().map(|message| &message.body).collect();
        assert_eq!(bodies, ["left behind", "one", "two\r\n", "short-lived"]);
        let tags: Vec<_> = messages.iter().map(|message| message.tag.clone()).collect();
        source.acknowledge(&tags[..2]).await.unwrap();

        until("half of its life is over", || !run_directly(&["WORKING", messages[3].id.as_ref().unwrap()]));
        let mut lapsed = Vec::new();
        while lapsed.is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
            lapsed = source.extend().await.unwrap();
        }
        assert_eq!(lapsed, tags[3..]);
        source.acknowledge(&tags[2..]).await.unwrap();
        assert_eq!(source.receive(10, Duration::ZERO).await.unwrap(), []);

        run_directly(&["PAUSE", "q", "in"]);
        assert!(source.publish(&["refused".into()]).await.unwrap_err().to_string().contains("PAUSED"));
    });
}

/// Serves one connection on a free loopback port.
fn serve(talk: impl FnOnce(TcpStream) + Send + 'static) -> (u16, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap().port(), std::thread::spawn(move || talk(listener.accept().unwrap().0)))
}

fn record(speaker: &str, mut from: &TcpStream, mut to: &TcpStream, transcript: &Mutex<Transcript>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        transcript.lock().unwrap().push((speaker.into(), str::from_utf8(&buffer[..count]).unwrap().into()));
        to.write_all(&buffer[..count]).unwrap();
    }
    let _ = to.shutdown(std::net::Shutdown::Both);
}

#[test]
#[ignore = "needs a disque-server on PATH"]
fn the_protocol_holds_against_the_real_server() {
    let server = DisqueServer::start();
    let (real, transcript) = (TcpStream::connect(("127.0.0.1", server.port())).unwrap(), Arc::new(Mutex::default()));
    let recorded = transcript.clone();
    let (port, recorder) = serve(move |client| {
        std::thread::scope(|scope| {
            scope.spawn(|| record("server", &real, &client, &recorded));
            record("client", &client, &real, &recorded);
        });
    });
    use_each_command(port, |words| redis::Cmd::new().arg(words).exec(&mut server.connection()).is_ok());
    recorder.join().unwrap();
    if std::env::var_os("THALLO_TEST_RECORD").is_some() {
        let lines = transcript
            .lock()
            .unwrap()
            .iter()
            .map(|turn| serde_json::to_string(turn).unwrap() + "\n")
            .collect::<String>();
        fs::write(root().join(RECORDING), lines).unwrap();
    }
}

#[test]
fn the_protocol_holds_against_the_recording() {
    let recording = fs::read_to_string(root().join(RECORDING)).unwrap();
    let transcript: Transcript = recording.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (port, player) = serve(|mut client| {
        for (speaker, text) in transcript {
            if speaker == "server" {
                client.write_all(text.as_bytes()).unwrap();
            } else {
                let mut heard = vec![0; text.len()];
                client.read_exact(&mut heard).unwrap();
                assert_eq!(String::from_utf8_lossy(&heard), text);
            }
        }
    });
    use_each_command(port, |_| false);
    player.join().unwrap();
}

#[test]
#[ignore = "needs a disque-server on PATH"]
fn a_held_message_outlives_its_retry_time_and_is_released_before_it_expires() {
    let feed = Feed::new(Kind::Disque);
    let Server::Disque(server) = &feed.server else { unreachable!() };
    let site = site_for(Store::Sqlite, &feed, ", ack = 'finished', task = 'absent.task'", "");
    let _node = site.node("a");
    let add =
        |ttl| redis::cmd("ADDJOB").arg((&feed.queue, "", 0, "RETRY", 3, "TTL", ttl)).exec(&mut server.connection());
    until("it feeds", || !feed.status(&site)["dry_at"].is_null());
    add(9999).and(add(12)).unwrap();
    until("both are held", || feed.status(&site)["held"] == 2);
    until("one is released", || feed.status(&site)["held"] == 1);
    assert_eq!((&feed.status(&site)["duplicates"], site.count("parked")), (&0.into(), 2));
}

#[test]
#[ignore = "needs a disque-server on PATH"]
fn a_restarted_server_gives_up_its_jobs_at_once() {
    let mut feed = Feed::new(Kind::Disque);
    let site = site_for(Store::Sqlite, &feed, "", "");
    feed.push(echoes(0..3000));
    let Server::Disque(server) = &mut feed.server else { unreachable!() };
    server.restart();
    site.drain();
    assert_eq!(echoed(&site).len(), 3000);
}
