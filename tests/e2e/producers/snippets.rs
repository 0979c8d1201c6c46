//! Runs the manual's snippets for producers as they are printed.

use std::process::Command;

use crate::harness::{Feed, Kind, Server, Site, Store, output, python, root, snippet};

/// Each snippet sends `mailer.send` for Ada to the queue `mail`.
fn assert_jobs_arrive(site: &Site, feed: &Feed, count: usize) {
    site.configure(&format!("[partition.mail]\nsource = {{ url = {:?} }}", feed.url));
    site.drain();
    let jobs = site.jobs(&["--queue", "mail", "--task", "mailer.send"]);
    assert_eq!(jobs.iter().map(|job| &job["payload"]["to"]).collect::<Vec<_>>(), vec!["ada@example.com"; count]);
}

#[test]
fn python_and_node_reach_a_list_and_rabbitmq() {
    for (kind, variable) in [(Kind::List, "REDIS_URL"), (Kind::Rabbitmq, "AMQP_URL")] {
        let (feed, site) = (Feed::new(kind).unwrap(), Site::new(Store::Sqlite));
        output(python().args(["-c", &snippet("producers", "python", variable)]).env(variable, &feed.url));
        let mut node = Command::new("node");
        node.args(["--input-type=module", "-e", &snippet("producers", "js", variable)]).env(variable, &feed.url);
        output(node.current_dir(root().join(".tools/node-producers")));
        assert_jobs_arrive(&site, &feed, 2);
    }
}

#[test]
fn sql_reaches_each_outbox() {
    for (kind, database) in [(Kind::Postgres, "postgres"), (Kind::Mysql, "mysql"), (Kind::Sqlite, "sqlite")] {
        let (feed, site) = (Feed::new(kind).unwrap(), Site::new(Store::Sqlite));
        feed.sql(&site.ok(&["outbox", "schema", database]));
        feed.sql("CREATE TABLE users (email text)");
        feed.sql(&snippet("producers", "sql", "BEGIN"));
        let is_postgres = matches!(feed.server, Server::Postgres(_));
        if is_postgres {
            feed.sql(&snippet("producers", "sql", "json_build_object"));
        }
        assert_jobs_arrive(&site, &feed, 1 + usize::from(is_postgres));
    }
}

#[test]
fn node_gets_a_result_over_http() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    let (_node, api) = site.serve("a");
    let script = snippet("http", "js", "fetch").replace("127.0.0.1:7420", &api.address) + "console.log(state, result);";
    assert_eq!(output(Command::new("node").args(["--input-type=module", "-e", &script])).trim(), "succeeded 5");
}
