//! Values into a column of each type, and out again. The tests of `sql` call these.

use super::sql::{execute, row};
use super::*;
use crate::capability::bindings::thallo::plugin::sql::Value::{Boolean, Bytes, Integer, Null, Real};
use crate::capability::bindings::thallo::plugin::sql::{Host, Value};

const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";
const AWKWARD: &str = "é😀'\"\\); --";

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

fn json(text: &str) -> Value {
    Value::Json(text.into())
}

/// A column's type, a parameter, and what comes back if that differs.
type Case = (&'static str, Value, Option<Value>);

async fn round_trip(job: &mut Capabilities, placeholder: fn(usize) -> String, cases: Vec<Case>) {
    let columns: Vec<_> = cases.iter().enumerate().map(|(index, case)| format!("c{index} {}", case.0)).collect();
    execute(job, &format!("CREATE TABLE every ({})", columns.join(", "))).await.unwrap();
    let insert =
        format!("INSERT INTO every VALUES ({})", (1..=cases.len()).map(placeholder).collect::<Vec<_>>().join(", "));
    for cases in [cases.iter().map(|case| (case.0, Null, None)).collect(), cases] {
        Host::execute(job, "d".into(), insert.clone(), cases.iter().map(|case| case.1.clone()).collect())
            .await
            .unwrap();
        let read = row(job, "SELECT * FROM every", &[]).await.unwrap();
        assert_eq!(read.len(), cases.len());
        let wrong: Vec<_> = (cases.into_iter().zip(read))
            .map(|((column, given, expected), read)| (column, expected.unwrap_or(given), read))
            .filter(|(_, expected, read)| format!("{expected:?}") != format!("{read:?}"))
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
        execute(job, "DELETE FROM every").await.unwrap();
    }
}

pub async fn postgres(job: &mut Capabilities) {
    execute(job, "CREATE TYPE \"Mood\" AS ENUM ('glad')").await.unwrap();
    execute(job, "CREATE DOMAIN price AS numeric(8, 2) CHECK (VALUE > 0)").await.unwrap();
    let cases = vec![
        ("bool", Boolean(true), None),
        ("int2", Integer(-7), None),
        ("int4", Integer(7), None),
        ("int4", Real(7.0), Some(Integer(7))),
        ("int8", Integer(i64::MAX), None),
        ("int8", text("9007199254740993"), Some(Integer(9_007_199_254_740_993))),
        ("float4", Real(0.1), None),
        ("float8", Integer(2), Some(Real(2.0))),
        ("float8", Real(f64::NEG_INFINITY), None),
        ("numeric", text("-12345678901234567890.012300"), None),
        ("numeric", text("NaN"), None),
        ("numeric", text("Infinity"), None),
        ("numeric", text("-Infinity"), None),
        ("numeric", text("0.000000012"), None),
        ("numeric", text("100000000.00001"), None),
        ("numeric", Integer(1_000_000), Some(text("1000000"))),
        ("numeric(5, 2)", Integer(0), Some(text("0.00"))),
        ("price", Real(1.5), Some(text("1.50"))),
        ("text", text(AWKWARD), None),
        ("char(3)", Integer(12), Some(text("12 "))),
        ("bytea", Bytes(vec![0, 255]), None),
        ("bytea", text("\\x00"), Some(Bytes("\\x00".into()))),
        ("uuid", text(UUID), None),
        ("time", text("24:00:00"), None),
        ("date", text("0044-03-15 BC"), Some(text("-0043-03-15"))),
        ("date", text("5874897-12-31"), Some(text("+5874897-12-31"))),
        ("timestamp", text("294276-12-31 23:59:59.5"), Some(text("+294276-12-31T23:59:59.500"))),
        ("interval", text("P0M0DT-0.5S"), None),
        ("interval", text("P1M0DT0S"), None),
        ("price[]", json("[\"1.50\"]"), None),
        ("\"Mood\"", text("glad"), None),
        ("date", text("2024-02-29"), None),
        ("time", text("03:04:05.250"), None),
        ("timestamp", text("1969-01-02 03:04:05"), Some(text("1969-01-02T03:04:05"))),
        ("timestamptz", text("2024-01-02T03:04:05.123456+02:00"), Some(text("2024-01-02T01:04:05.123456Z"))),
        ("timestamptz", text("2024-01-02"), Some(text("2024-01-02T00:00:00Z"))),
        ("timestamptz", text("infinity"), None),
        ("interval", text("1 year -2 days 90.5 seconds"), Some(text("P12M-2DT90.5S"))),
        ("interval", text("P0M0DT100S"), None),
        ("json", json("{\"b\": 1,  \"a\": []}"), None),
        ("jsonb", text("{\"n\":9007199254740993}"), Some(json("{\"n\": 9007199254740993}"))),
        ("int8[]", json("[9007199254740993,null]"), None),
        ("int4[]", text("{1,2}"), Some(json("[1,2]"))),
        ("int4[]", json("[]"), None),
        ("text[]", json(r#"["NULL",null,"a,\"b\\}",""]"#), None),
        ("date[]", text("[\"2024-02-29\"]"), Some(json("[\"2024-02-29\"]"))),
        ("\"Mood\"[]", json("[\"glad\"]"), None),
        ("jsonb[]", json("[{\"a\": 1},[2],\"b\"]"), None),
        ("bytea[]", json(r#"["\\x00ff"]"#), None),
        ("bytea[]", json("[[0,255],[],null]"), Some(json(r#"["\\x00ff","\\x",null]"#))),
    ];
    round_trip(job, |number| format!("${number}"), cases).await;

    let others = "SELECT $1::inet::text, ($2::int[])[2][1], 2 = ANY($3)";
    let read = row(job, others, &[text("10.0.0.0/8"), json("[[1],[2]]"), json("[1,2]")]).await.unwrap();
    assert_eq!(format!("{read:?}"), format!("{:?}", [text("10.0.0.0/8"), Integer(2), Boolean(true)]));
    assert_error(row(job, "SELECT point(1, 2) AS at", &[]).await, "Invalid", "column \"at\": a guest has no value");
    assert_error(row(job, "SELECT $1::uuid", &[text("no")]).await, "Failed", "parameter $1: invalid input syntax");

    assert_error(row(job, "SELECT $1::int", &[Bytes(vec![0; 4])]).await, "Failed", "bytes fit only bytea");
    assert_error(row(job, "SELECT $1::bytea", &[json("[1,2]")]).await, "Failed", "pass the bytes themselves");

    // A statement follows its column's type when another connection changes that.
    execute(job, "CREATE TABLE grows (a int4)").await.unwrap();
    let (insert, large) = ("INSERT INTO grows VALUES ($1) RETURNING 1", [Integer(1 << 40)]);
    assert_error(row(job, insert, &large).await, "Failed", "out of range");
    row(job, insert, &[Integer(1)]).await.unwrap();
    execute(
        &mut super::job(&Grants::new(job.grants.plugin.clone(), job.grants.config.clone())),
        "ALTER TABLE grows ALTER a TYPE int8",
    )
    .await
    .unwrap();
    row(job, insert, &large).await.unwrap();
}

pub async fn mysql(job: &mut Capabilities) {
    let cases = vec![
        ("BOOLEAN", Boolean(true), None),
        ("TINYINT(1)", Integer(-7), None),
        ("MEDIUMINT", Integer(-7), None),
        ("INT UNSIGNED", Integer(u32::MAX.into()), None),
        ("BIGINT", Integer(i64::MIN), None),
        ("BIGINT UNSIGNED", text("18446744073709551615"), None),
        ("BIT(12)", Integer(2049), None),
        ("YEAR", Integer(2024), None),
        ("FLOAT", Real(0.1), None),
        ("DOUBLE", Real(1e300), None),
        ("DECIMAL(30, 4)", text("-12345678901234567890.0120"), None),
        ("VARCHAR(20)", text(AWKWARD), None),
        ("VARCHAR(20) COLLATE utf8mb4_bin", text(AWKWARD), None),
        ("TEXT", json("{\"a\": 1}"), Some(text("{\"a\": 1}"))),
        ("ENUM('glad')", text("glad"), None),
        ("SET('a', 'b')", text("a,b"), None),
        ("BLOB", Bytes(vec![0, 255]), None),
        ("BINARY(2)", Bytes("ab".into()), None),
        ("DATE", text("2024-02-29"), None),
        ("TIME", text("03:04:05"), None),
        ("TIME", text("00:00:00"), None),
        ("TIME", text("-100:04:05"), None),
        ("TIME", text("24:00:00"), None),
        ("TIME", text("-00:30:00"), None),
        ("TIME(3)", text("838:59:58.25"), None),
        ("DATE", text("0000-00-00"), None),
        ("DATE", text("2024-00-00"), None),
        ("DATETIME", text("0000-00-00T00:00:00"), None),
        ("DATETIME(3)", text("1969-01-02T03:04:05.250"), None),
        ("TIMESTAMP NULL", text("2024-01-02 00:00:00"), Some(text("2024-01-02T00:00:00"))),
    ];
    round_trip(job, |_| "?".into(), cases).await;
}

pub async fn sqlite(job: &mut Capabilities) {
    let cases = vec![
        ("BOOLEAN", Boolean(true), Some(Integer(1))),
        ("INTEGER", Integer(i64::MIN), None),
        ("REAL", Real(0.1), None),
        ("TEXT", text(AWKWARD), None),
        ("TEXT", json("[1]"), Some(text("[1]"))),
        ("BLOB", Bytes(vec![0, 255]), None),
    ];
    round_trip(job, |_| "?".into(), cases).await;
}
