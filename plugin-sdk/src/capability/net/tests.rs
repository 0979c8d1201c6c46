//! Streams, against a fake server.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::testing::{TestJob, TestNode};
use crate::{AsyncContext, Error};

/// Answers each line, says whether it came encrypted, and closes once the handler has shut down.
fn node() -> TestNode {
    TestNode::new().tcp("echo:7", |connection| {
        while let Some(line) = connection.take_line() {
            connection.send(format!("{line} {}\n", connection.is_tls));
        }
        if connection.is_shut_down {
            connection.close();
        }
    })
}

#[test]
fn a_stream_talks_before_and_after_starttls_and_times_out_in_silence() {
    let report = node().run(&mut TestJob::new(""), |ctx, ()| {
        let (mut stream, mut text) = (BufReader::new(ctx.connect("echo", 7)?), String::new());
        writeln!(stream.get_mut(), "plain")?;
        stream.read_line(&mut text)?;
        stream.get_mut().set_timeout(Some(Duration::from_secs(5)));
        let silence = stream.read_line(&mut text).unwrap_err().kind();
        stream.get_mut().start_tls(&Tls::new())?;
        writeln!(stream.get_mut(), "secret")?;
        stream.get_mut().shutdown();
        stream.read_to_string(&mut text)?;
        Ok((text, silence, stream.get_mut().write(b"late").unwrap_err().kind()))
    });
    assert_eq!(report.result, Ok(("plain false\nsecret true\n".into(), ErrorKind::TimedOut, ErrorKind::BrokenPipe)));
}

#[test]
fn one_half_of_an_async_stream_reads_while_the_other_writes() {
    async fn handler(ctx: &AsyncContext, _: ()) -> io::Result<String> {
        let mut stream = ctx.connect("echo", 7).await?;
        stream.start_tls(&Tls::new()).await?;
        let ((mut reader, mut writer), mut text) = (tokio::io::split(stream), String::new());
        let write = async {
            ctx.sleep(Duration::from_secs(1)).await;
            writer.write_all(b"hello\n").await?;
            writer.shutdown().await
        };
        futures_util::try_join!(reader.read_to_string(&mut text), write)?;
        Ok(text)
    }
    assert_eq!(node().run_any(&mut TestJob::new(""), handler).result, Ok("hello true\n".into()));
}

#[test]
fn a_stream_needs_a_grant_and_ends_with_its_job() {
    let mut node = node();
    let denied = node.run(&mut TestJob::new(""), |ctx, ()| Ok(ctx.connect("echo", 8).unwrap_err().kind()));
    assert_eq!(denied.result, Ok(ErrorKind::PermissionDenied));
    let mut kept = node.run(&mut TestJob::new(""), |ctx, ()| Ok(ctx.connect("echo", 7)?)).result.unwrap();
    assert_eq!(node.run(&mut TestJob::new(""), |_, ()| Ok(kept.read(&mut [0])?)).result, Ok(0));
}

#[test]
fn only_an_error_that_no_attempt_could_mend_is_fatal() {
    let error = |kind| Error::from(io_error(StreamError { kind, message: "why".into() }));
    assert_eq!((error(Cause::Invalid), error(Cause::Reset)), (Error::fatal("why"), Error::retry("why")));
}

#[test]
fn debug_shows_no_private_key() {
    assert!(!format!("{:?}", Tls::new().identity("PRIVATE KEY")).contains("PRIVATE"));
}
