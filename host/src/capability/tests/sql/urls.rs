//! What a URL's parameters mean, against servers with each kind of certificate.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use thallo_core::database::Error::TooLarge;
use thallo_core::database::postgres::Config;

use super::certificates::certify;
use super::*;

/// The text that `statement` selects, or the error's.
async fn ask(url: &str, statement: &str) -> String {
    match row(&mut job(&one_connection(url)), statement, &[]).await {
        Ok(row) => match &row[..] {
            [Value::Text(text)] => text.clone(),
            _ => panic!("not one text: {row:?}"),
        },
        Err(error) => error.into_text(),
    }
}

/// Makes the authorities `ca` and `stranger`, and three certificates for a server:
/// `signed` by `ca`, `old` which is that of X.509 version 1, and `own` which is its own authority.
fn certificates(dir: &Path) {
    for (name, issuer) in [("ca", None), ("stranger", None), ("signed", Some("ca")), ("own", None)] {
        certify(dir, name, issuer);
    }
    for arguments in [
        "req -new -newkey rsa:2048 -nodes -subj /CN=localhost -keyout old.key -out old.csr",
        "x509 -req -in old.csr -CA ca.crt -CAkey ca.key -sha384 -out old.crt",
    ] {
        crate::capability::tests::database::output(Command::new("openssl").args(arguments.split(' ')).current_dir(dir));
    }
}

/// Each case is a URL's parameters, and `tls`, `plain` or a part of the error. psql must agree on which it is.
async fn agrees_with_psql(server: &PostgresServer, dir: &Path, cases: &[(&str, &str)]) {
    let transport = "SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    for (parameters, expected) in cases {
        let url = format!("{}?{}", server.url(), parameters.replace('~', &dir.display().to_string()));
        let found = ask(&url, transport).await;
        let connects = matches!(*expected, "tls" | "plain");
        assert!(if connects { found == *expected } else { found.contains(expected) }, "{parameters}: {found}");
        assert!(!found.contains(PostgresServer::PASSWORD), "{found}");
        assert_eq!(server.try_psql(&url, transport), connects.then(|| expected.to_string()), "psql, with {parameters}");
    }
}

#[tokio::test]
async fn a_postgres_url_means_what_it_does_in_psql() {
    let (mut server, folder) = (PostgresServer::start(), tempfile::tempdir().unwrap());
    let dir = folder.path();
    certificates(dir);
    let (port, closed) = (server.port(), super::redis::free_port());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap().port();
    let without_tls = [
        ("sslmode=prefer", "plain"),
        ("sslmode=require", "has no TLS"),
        ("channel_binding=require", "needs TLS"),
        (
            "keepalives_idle=5&keepalives_interval=2&keepalives_count=3&tcp_user_timeout=9000&gssencmode=disable",
            "plain",
        ),
        (&format!("host=127.0.0.1,127.0.0.1,127.0.0.1&port={closed},{silent},{port}&connect_timeout=2"), "plain"),
        (&format!("host={}&sslmode=require", server.socket_folder().display()), "plain"),
        ("target_session_attrs=read-write", "plain"),
        ("target_session_attrs=prefer-standby", "plain"),
        ("target_session_attrs=standby", "not a standby"),
        ("target_session_attrs=read-write&options=-c%20default_transaction_read_only%3Don", "not read-write"),
    ];
    agrees_with_psql(&server, dir, &without_tls).await;

    server.serve_tls(dir, "signed");
    let signed = [
        ("sslmode=disable", "plain"),
        ("sslmode=allow", "plain"),
        ("sslmode=require&channel_binding=require", "tls"),
        ("sslmode=require&sslrootcert=~/stranger.crt", "`sslrootcert` must name"),
        ("sslmode=verify-ca&sslrootcert=~/stranger.crt", "`sslrootcert` must name"),
        ("sslmode=prefer&sslrootcert=~/stranger.crt", "plain"),
        ("sslmode=verify-ca&sslrootcert=~/ca.crt&host=other&hostaddr=127.0.0.1", "tls"),
        ("sslmode=verify-full&sslrootcert=~/ca.crt&host=other&hostaddr=127.0.0.1", "sslmode=verify-ca"),
        ("sslmode=verify-full&sslrootcert=~/ca.crt", "tls"),
        ("sslmode=verify-full&sslrootcert=system", "not trusted"),
        ("sslmode=verify-full&sslrootcert=~/absent.crt", "cannot read"),
    ];
    agrees_with_psql(&server, dir, &signed).await;

    server.serve_tls(dir, "own");
    let own = [
        ("sslmode=verify-full&sslrootcert=~/own.crt&host=own&hostaddr=127.0.0.1", "tls"),
        ("sslmode=verify-full&sslrootcert=~/own.crt", "sslmode=verify-ca"),
        ("sslmode=require&sslrootcert=~/ca.crt", "not trusted"),
    ];
    agrees_with_psql(&server, dir, &own).await;

    server.set_rules("hostssl all all all scram-sha-256");
    server.serve_tls(dir, "old");
    let old = [
        ("sslmode=prefer", "tls"),
        ("sslmode=allow", "tls"),
        ("sslmode=disable", "no pg_hba.conf entry"),
        ("channel_binding=require&ssl_max_protocol_version=TLSv1.2", "tls"),
        ("sslmode=verify-full&sslrootcert=~/ca.crt&host=localhost", "tls"),
        ("sslmode=verify-ca&sslrootcert=~/stranger.crt", "not trusted"),
    ];
    agrees_with_psql(&server, dir, &old).await;

    let passfile = dir.join("passwords");
    fs::write(&passfile, format!("127.0.0.1:{port}:postgres:thallo:{}\n", PostgresServer::PASSWORD)).unwrap();
    let url = format!("postgres://thallo@127.0.0.1:{port}/postgres?passfile={}", passfile.display());
    for (mode, expected) in [(0o600, "thallo"), (0o644, "password missing")] {
        fs::set_permissions(&passfile, fs::Permissions::from_mode(mode)).unwrap();
        assert!(ask(&url, "SELECT user::text").await.ends_with(expected));
    }

    certify(dir, "thallo", Some("ca"));
    server.set_rules("hostssl all all all cert");
    server.serve_tls(dir, "signed");
    let url = format!(
        "postgres://thallo@127.0.0.1:{port}/postgres?sslcert={0}/thallo.crt&sslkey={0}/thallo.key",
        dir.display()
    );
    assert_eq!(ask(&url, "SELECT user::text").await, "thallo");

    let client = Config::parse(&url).unwrap().connect(1000).await.unwrap();
    client.query_typed("SELECT repeat('a', 900) FROM generate_series(1, 100)", &[]).await.unwrap();
    let error = client.query_typed("SELECT repeat('a', 1000000)", &[]).await.unwrap_err();
    assert!(matches!(client.explain(error), TooLarge));
}

#[tokio::test]
async fn a_mysql_url_checks_the_certificate_as_its_mode_says() {
    let (mut server, folder) = (MysqlServer::start(), tempfile::tempdir().unwrap());
    certificates(folder.path());
    let transport = "SELECT IF(variable_value = '', 'plain', 'tls') FROM information_schema.session_status \
        WHERE variable_name = 'Ssl_cipher'";
    let socket = format!("socket={}", server.socket().display());
    for (certificate, cases) in [
        (None, &[("", "plain"), ("ssl-mode=REQUIRED", "has no TLS"), (&socket, "plain")][..]),
        (Some("old"), &[("", "plain"), ("ssl-mode=REQUIRED", "version 3")]),
        (
            Some("signed"),
            &[
                ("", "tls"),
                ("ssl-mode=disabled", "plain"),
                ("ssl-mode=VERIFY_IDENTITY&ssl-ca=~/ca.crt", "tls"),
                ("ssl-mode=VERIFY_IDENTITY", "not trusted"),
                ("ssl-mode=VERIFY_CA&ssl-ca=~/stranger.crt", "`ssl-ca` must name"),
                ("ssl-mode=REQUIRED&ssl-ca=~/stranger.crt", "`ssl-ca` must name"),
                ("ssl-ca=~/stranger.crt", "`ssl-ca` must name"),
            ],
        ),
    ] {
        certificate.into_iter().for_each(|name| server.serve_tls(folder.path(), name));
        for (parameters, expected) in cases {
            let url = format!("{}?{}", server.url(), parameters.replace('~', &folder.path().display().to_string()));
            let found = ask(&url, transport).await;
            assert!(found == *expected || (found.contains(expected) && expected.len() > 5), "{parameters}: {found}");
        }
    }
    let by_name =
        format!("{}?ssl-ca={}/ca.crt", server.url().replace("127.0.0.1", "localhost"), folder.path().display());
    assert_eq!(ask(&format!("{by_name}&ssl-mode=VERIFY_CA"), transport).await, "tls");
    assert!(ask(&format!("{by_name}&ssl-mode=VERIFY_IDENTITY"), transport).await.contains("ssl-mode=VERIFY_CA"));
    let collated = format!("{}?collation=utf8mb4_bin", server.url());
    assert_eq!(ask(&collated, "SELECT @@collation_connection").await, "utf8mb4_bin");
}
