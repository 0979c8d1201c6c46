//! plugins/crawler

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::js::PLUGIN;
use crate::harness::{Site, Store, WebReply, WebServer};

const PAGES: usize = 30;

fn html(title: &str, links: &[&str]) -> WebReply {
    let links: String = links.iter().map(|link| format!("<A HREF='{link}'>link</A>")).collect();
    WebReply::new(200, format!("<title> {title} </title>{links}")).header("content-type", "text/html; charset=utf-8")
}

fn the_crawler_fetches_each_page_of_its_site_once(store: Store) {
    let elsewhere = WebServer::start(|_| html("Elsewhere", &[]));
    let (away, long, is_up) = (elsewhere.url(), format!("/long?{}", "x".repeat(300)), AtomicBool::new(false));
    let home =
        ["/n/0", "moved", "/gone", "/flaky", "/deep/1", &long, &away, "#top", "mailto:a@example.com", "http://["];
    let home = home.map(String::from);
    let web = WebServer::start(move |request| match request.path.rsplit_once('/').unwrap() {
        ("", "") => html("Café &amp; bar", &home.each_ref().map(String::as_str)),
        ("/n", n) => {
            let children = [1, 2].map(|k| ((2 * n.parse::<usize>().unwrap() + k) % PAGES).to_string());
            html(n, &[&children[0], &children[1], "/#again"])
        }
        ("/deep", n) => html(n, &[&(n.parse::<usize>().unwrap() + 1).to_string()]),
        ("", "moved") => WebReply::new(301, "").header("location", "/new"),
        ("", "gone") => WebReply::new(404, "<a href='/never'>"),
        ("", "flaky") if !is_up.swap(true, Ordering::SeqCst) => WebReply::new(503, ""),
        _ => WebReply::new(200, "<a href='/never'>").header("content-type", "text/plain"),
    });
    let site = Site::new(store);
    site.configure(&format!("[plugin.crawler]\nhttp = [{:?}, {:?}]", web.url(), elsewhere.url()));
    site.write("plugins/crawler.wasm", &*PLUGIN);
    site.enqueue(json!({"task": "crawler", "payload": {"url": web.url(), "depth": 6}}));
    site.drain();

    let mut expected = Vec::from(["/", "/moved", "/new", "/gone", "/flaky", "/flaky", &long].map(String::from));
    expected.extend((0..PAGES).map(|n| format!("/n/{n}")).chain((1..=6).map(|n| format!("/deep/{n}"))));
    let mut fetched: Vec<_> = web.requests().into_iter().map(|request| request.path).collect();
    expected.sort();
    fetched.sort();
    assert_eq!(fetched, expected);
    assert_eq!(elsewhere.connections(), 0);

    let pages: Vec<_> = site.jobs(&["--task", "crawler.page"]).iter().map(|job| job["result"].clone()).collect();
    assert_eq!(pages.len(), expected.len() - 1);
    for (path, status, title) in [("/", 200, "Café & bar"), ("/gone", 404, ""), ("/flaky", 200, ""), ("/n/7", 200, "7")]
    {
        let page = json!({"url": web.url() + path, "status": status, "title": title});
        assert!(pages.contains(&page), "{page} is not in {pages:?}");
    }
}

on_every_store!(the_crawler_fetches_each_page_of_its_site_once);
