//! package: futures
//! work: three HTTPS requests that overlap, with `ctx.http()` and `try_join_all`
//! result: [3, 3, 3]
//! server: web {id} -> GET /meet, GET /meet, GET /meet

use futures::future::try_join_all;
use thallo_sdk::AsyncContext;

use crate::Job;

#[derive(serde::Deserialize)]
struct Meeting {
    met: u8,
}

pub async fn overlap(ctx: &AsyncContext, job: Job) -> anyhow::Result<Vec<u8>> {
    let url = format!("{}/meet", ctx.env("API_URL")?);
    let requests = (0..3).map(|_| ctx.http().get(&url).query(&[("id", &*job.id), ("n", "3")]).send());
    let responses = try_join_all(requests).await?;
    responses.into_iter().map(|response| Ok(response.error_for_status()?.json::<Meeting>()?.met)).collect()
}
