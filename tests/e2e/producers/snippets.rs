//! Runs the snippets of docs/producers.md as they are printed.

use std::fs;
use std::process::Command;

use crate::harness::{Feed, Kind, Server, Site, Store, output, python, root};

/// The one block of `language` that mentions `word`.
fn snippet(language: &str, word: &str) -> String {
    let page = fs::read_to_string(root().join("docs/producers.md")).unwrap();
    let blocks = page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let [only] = blocks.filter(|block| block.contains(word)).collect::<Vec<_>>()[..] else {
        panic!("{language}, {word}")
    };
    only.into()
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
        let (feed, site) = (Feed::new(kind).unwrap(), Site::new(Store::Sqlite));
        output(python().args(["-c", &snippet("python", variable)]).env(variable, &feed.url));
        let mut node = Command::new("node");
        node.args(["--input-type=module", "-e", &snippet("js", variable)]).env(variable, &feed.url);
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
        feed.sql(&snippet("sql", "BEGIN"));
        let is_postgres = matches!(feed.server, Server::Postgres(_));
        if is_postgres {
            feed.sql(&snippet("sql", "json_build_object"));
        }
        assert_jobs_arrive(&site, &feed, 1 + usize::from(is_postgres));
    }
}
