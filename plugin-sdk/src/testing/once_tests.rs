//! SQL that commits once, on a test node.

use futures_util::future::join;

use super::{Report, SqlReply, TestJob, TestNode};
use crate::{AsyncContext, Context, Error, HostError, Result};

fn node() -> TestNode {
    TestNode::new().sql("main", |statement, _| match statement {
        "bad" => Err(HostError::Failed("syntax".into())),
        _ => Ok(SqlReply::changed(1)),
    })
}

fn statements<R>(report: &Report<R>) -> Vec<&str> {
    report.statements.iter().map(|(statement, _)| statement.as_str()).collect()
}

#[test]
fn it_rolls_back_when_its_work_fails_and_is_skipped_once_it_has_committed() {
    fn credit(ctx: &Context, (): ()) -> Result<u32> {
        ctx.sql("main").once("credit", |tx| {
            tx.execute("UPDATE", &[])?;
            if ctx.job().attempt == 1 { Err(Error::retry("later")) } else { Ok(ctx.job().attempt) }
        })
    }
    let (mut node, mut job) = (node(), TestJob::new(""));
    let first = node.run(&mut job, credit);
    assert_eq!((statements(&first), &first.result), (vec!["BEGIN", "UPDATE", "ROLLBACK"], &Err(Error::retry("later"))));
    let second = node.run(&mut job, credit);
    assert_eq!((statements(&second), &second.result), (vec!["BEGIN", "UPDATE", "COMMIT"], &Ok(2)));
    let third = node.run(&mut job.attempt(3), credit);
    assert_eq!((statements(&third), &third.result), (vec![], &Ok(2)));
}

#[test]
fn nothing_is_saved_if_a_statement_failed_and_the_work_went_on() {
    let careless = |ctx: &Context, (): ()| ctx.sql("main").once("name", |tx| Ok(tx.execute("bad", &[]).is_ok()));
    let (mut node, mut job) = (node(), TestJob::new(""));
    for _ in 0..2 {
        let report = node.run(&mut job, careless);
        assert!(matches!(report.result, Err(Error::Retry { .. })));
        assert_eq!(statements(&report), ["BEGIN", "bad", "ROLLBACK"]);
    }
}

#[test]
fn a_saved_result_that_does_not_decode_is_fatal_and_names_the_step() {
    let (mut node, mut job) = (node(), TestJob::new(""));
    assert_eq!(node.run(&mut job, |ctx, (): ()| ctx.sql("main").once("name", |_| Ok(1))).result, Ok(1));
    let result = node.run(&mut job, |ctx, (): ()| ctx.sql("main").once("name", |_| Ok(true))).result;
    let start = r#"the result of the step "name" does not decode: "#;
    assert!(matches!(&result, Err(Error::Fatal(why)) if why.starts_with(start)), "{result:?}");
}

#[test]
fn in_an_async_handler_only_its_own_work_is_inside_the_step() {
    async fn both(ctx: &AsyncContext, (): ()) -> Result<(u64, bool)> {
        let once = ctx.sql("main").once("name", async |tx| {
            let changed = tx.execute("UPDATE", &[]).await?;
            Ok((changed, ctx.state().set("inside", 1).is_ok()))
        });
        let (once, beside) = join(once, async { ctx.state().set("beside", 1) }).await;
        beside?;
        once
    }
    let (mut node, mut job) = (node(), TestJob::new(""));
    for expected in [vec!["BEGIN", "UPDATE", "COMMIT"], vec![]] {
        let report = node.run_any(&mut job, both);
        assert_eq!((statements(&report), &report.result), (expected, &Ok((1, false))));
    }
}
