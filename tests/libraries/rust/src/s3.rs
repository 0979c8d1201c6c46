//! package: rusty-s3
//! work: put, get and list S3 objects over HTTPS, sent with `ctx.http()`
//! result: ["hello", ["{id}/note.txt"]]
//! server: s3 {id}/note.txt -> 5 bytes 2cf24dba

use std::time::Duration;

use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use thallo_sdk::AsyncContext;

use crate::Job;

const VALIDITY: Duration = Duration::from_secs(300);

pub async fn s3(ctx: &AsyncContext, job: Job) -> anyhow::Result<(String, Vec<String>)> {
    let endpoint = ctx.env("AWS_ENDPOINT_URL")?.parse()?;
    let bucket = Bucket::new(endpoint, UrlStyle::Path, ctx.env("S3_BUCKET")?, ctx.env("AWS_REGION")?)?;
    let credentials = Credentials::new(ctx.env("AWS_ACCESS_KEY_ID")?, ctx.env("AWS_SECRET_ACCESS_KEY")?);
    let key = format!("{}/note.txt", job.id);

    let url = bucket.put_object(Some(&credentials), &key).sign(VALIDITY);
    ctx.http().put(url).body("hello").send().await?.error_for_status()?;

    let url = bucket.get_object(Some(&credentials), &key).sign(VALIDITY);
    let object = ctx.http().get(url).send().await?.error_for_status()?;

    let mut list = bucket.list_objects_v2(Some(&credentials));
    list.with_prefix(format!("{}/", job.id));
    let listing = ctx.http().get(list.sign(VALIDITY)).send().await?.error_for_status()?;
    let keys = ListObjectsV2::parse_response(&listing.text())?.contents.into_iter().map(|object| object.key);
    Ok((object.text().into(), keys.collect()))
}
