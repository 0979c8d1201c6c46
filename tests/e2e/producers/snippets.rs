//! Runs the manual's snippets for producers as they are printed, today and in each release.

use std::process::Command;

use crate::harness::{Feed, Kind, Server, Site, Store, output, python, root, snippets};

/// Node.js, with `ioredis` and `amqplib`.
fn node(script: &str) -> Command {
    let mut node = Command::new("node");
    node.args(["--input-type=module", "-e", script]).current_dir(root().join(".tools/node-producers"));
    node
}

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
        let (feed, site) = (Feed::new(kind), Site::new(Store::Sqlite));
        let (for_python, for_node) =
            (snippets("guides/producers", "python", variable), snippets("guides/producers", "js", variable));
        for script in &for_python {
            output(python().args(["-c", script]).env(variable, &feed.url));
        }
        for script in &for_node {
            output(node(script).env(variable, &feed.url));
        }
        assert_jobs_arrive(&site, &feed, for_python.len() + for_node.len());
    }
}

#[test]
fn sql_reaches_each_outbox() {
    for (kind, database) in [(Kind::Postgres, "postgres"), (Kind::Mysql, "mysql"), (Kind::Sqlite, "sqlite")] {
        let (feed, site) = (Feed::new(kind), Site::new(Store::Sqlite));
        feed.sql(&site.ok(&["outbox", "schema", database]));
        feed.sql("CREATE TABLE users (email text)");
        let transactions = snippets("guides/producers", "sql", "BEGIN");
        let mut selections = snippets("guides/producers", "sql", "json_build_object");
        selections.retain(|_| matches!(feed.server, Server::Postgres(_)));
        transactions.iter().chain(&selections).for_each(|statements| feed.sql(statements));
        // Each transaction adds a user, and each selection makes a job for every user.
        assert_jobs_arrive(&site, &feed, transactions.len() * (1 + selections.len()));
    }
}

#[test]
fn node_gets_a_result_over_http() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    let (_node, api) = site.serve("a");
    for script in snippets("reference/http", "js", "fetch") {
        let script = script.replace("127.0.0.1:7420", &api.address) + "console.log(state, result);";
        assert_eq!(output(&mut node(&script)).trim(), "succeeded 5");
    }
}
