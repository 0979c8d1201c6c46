//! package: uuid chrono jiff
//! work: write and read UUIDs, times and arrays with `ctx.sql`, on PostgreSQL and MariaDB
//! result: "2024-01-02T03:04:05.678Z"

use anyhow::ensure;
use chrono::{DateTime, NaiveDate, SubsecRound, Utc};
use jiff::Timestamp;
use thallo_sdk::{AsyncContext, params};
use uuid::Uuid;

use crate::Job;

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Event {
    id: Uuid,
    seen: DateTime<Utc>,
    paid: Timestamp,
    day: NaiveDate,
    guests: Vec<Uuid>,
    scores: Vec<i64>,
}

pub async fn sql_types(ctx: &AsyncContext, _: Job) -> anyhow::Result<Timestamp> {
    let (id, guests, scores) = (Uuid::new_v4(), vec![Uuid::max(), Uuid::nil()], vec![1, i64::MAX]);
    let paid = "2024-01-02T03:04:05.678Z".parse()?;
    let event = Event { id, seen: Utc::now().trunc_subsecs(3), paid, day: "2024-02-29".parse()?, guests, scores };

    let postgres = async {
        let tx = ctx.sql("postgres").begin().await?;
        let columns = "id uuid, seen timestamptz, paid timestamptz, day date, guests uuid[], scores int8[]";
        tx.execute(&format!("CREATE TEMP TABLE events ({columns})"), &[]).await?;
        let values = params![event.id, event.seen, event.paid, event.day, &event.guests, &event.scores];
        tx.execute("INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6)", values).await?;
        tx.query::<Event>("SELECT * FROM events WHERE id = ANY($1)", params![vec![id]]).await
    };
    let mariadb = async {
        let tx = ctx.sql("mariadb").begin().await?;
        let columns = "id CHAR(36), seen TIMESTAMP(3), paid DATETIME(3), day DATE, guests JSON, scores JSON";
        tx.execute(&format!("CREATE TEMPORARY TABLE events ({columns})"), &[]).await?;
        // MySQL's times have no zone.
        let (seen, paid) = (event.seen.naive_utc(), jiff::tz::TimeZone::UTC.to_datetime(event.paid));
        let values = params![event.id, seen, paid, event.day, &event.guests, &event.scores];
        tx.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", values).await?;
        tx.query::<Event>("SELECT * FROM events WHERE id = ?", params![id]).await
    };
    let (from_postgres, from_mariadb) = futures::try_join!(postgres, mariadb)?;
    for rows in [&from_postgres, &from_mariadb] {
        ensure!(rows == std::slice::from_ref(&event), "{event:?} came back as {rows:?}");
    }
    Ok(from_mariadb[0].paid)
}
