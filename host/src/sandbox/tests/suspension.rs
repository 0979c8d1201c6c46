use std::pin::pin;

use futures_util::poll;
use tokio::time::timeout;

use super::*;

#[tokio::test]
async fn a_job_does_not_start_at_a_closed_gate_nor_time_out_there() {
    let plugin = load("probe-unknown").await;
    let call = Arc::new(Call { gate: Gate::closed(), timeout: SHORT_WAIT, ..call("main", "") });
    let mut running = pin!(plugin.run(call.clone()));
    assert!(timeout(SHORT_WAIT * 2, &mut running).await.is_err());
    call.gate.open_until(Duration::MAX);
    assert_eq!(running.await.outcome, succeeded(r#""main""#));
}

#[tokio::test]
async fn a_guest_makes_no_host_call_while_the_gate_is_closed() {
    let plugin = load("probe-unknown").await;
    let call = Arc::new(call("tick", u64::MAX.to_string()));
    let reported = || call.progress.lock().map(|(progress, _)| progress.done);
    let mut running = pin!(plugin.run(call.clone()));
    while reported().is_none() {
        assert!(poll!(&mut running).is_pending());
    }
    call.gate.open_until(Duration::ZERO);
    let before = reported();
    assert!(timeout(SHORT_WAIT, &mut running).await.is_err());
    assert_eq!(reported(), before);

    call.gate.open_until(Duration::MAX);
    while reported() == before {
        assert!(poll!(&mut running).is_pending());
    }
}

#[tokio::test]
async fn a_computing_guest_is_held_and_its_timeout_waits() {
    let plugin = load("probe-unknown").await;
    let call = Arc::new(Call { timeout: SHORT_WAIT * 5, ..call("spin", "") });
    let mut running = pin!(plugin.run(call.clone()));
    assert!(poll!(&mut running).is_pending());
    call.gate.open_until(Duration::ZERO);

    // A guest that still ran would yield, and so be polled, on every tick.
    let mut polls = 0;
    let counted = std::future::poll_fn(|context| {
        polls += 1;
        running.as_mut().poll(context)
    });
    assert!(timeout(call.timeout * 2, counted).await.is_err());
    assert!(polls < 10, "{polls}");

    call.gate.open_until(Duration::MAX);
    assert!(timeout(SHORT_WAIT, &mut running).await.is_err());
    assert_failed(running.await.outcome, "timed out");
}

#[tokio::test]
async fn a_guests_own_clock_does_not_count_suspended_time() {
    let plugin = load("probe-wasip2").await;
    let wanted = SHORT_WAIT * 5;
    let call = Arc::new(call("spin", wanted.as_millis().to_string()));
    let started = call.gate.time_open();
    let suspend = async {
        tokio::time::sleep(SHORT_WAIT).await;
        call.gate.open_until(Duration::ZERO);
        tokio::time::sleep(wanted).await;
        call.gate.open_until(Duration::MAX);
    };
    let run = async { (plugin.run(call.clone()).await.outcome, call.gate.time_open()) };
    let ((outcome, ended), ()) = tokio::join!(run, suspend);
    assert!(matches!(outcome, Outcome::Succeeded(_)), "{outcome:?}");
    assert!(ended - started >= wanted);
}
