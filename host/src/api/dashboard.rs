//! The dashboard's files, which are part of the binary. They hold no data, so they need no token.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../dashboard/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = &files![
    "index.html",
    "icon.svg",
    "style/theme.css",
    "style/layout.css",
    "style/parts.css",
    "actions.js",
    "api.js",
    "charts.js",
    "dialog.js",
    "dom.js",
    "findings.js",
    "format.js",
    "main.js",
    "parts.js",
    "views/failures.js",
    "views/groups.js",
    "views/job.js",
    "views/jobs.js",
    "views/nodes.js",
    "views/overview.js",
    "views/plugins.js",
    "views/queues.js",
    "views/schedules.js",
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let asset = format!("/assets/{name}");
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/", "text/html; charset=utf-8"),
            Some("css") => (&*asset, "text/css; charset=utf-8"),
            Some("svg") => (&*asset, "image/svg+xml"),
            _ => (&*asset, "text/javascript; charset=utf-8"),
        };
        router.route(path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
