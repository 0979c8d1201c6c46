//! What other kinds of job cost, and what an idle node costs.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::IgnoredAny;
use thallo_core::job::NewJob;

use crate::Bench;
use crate::harness::{Site, Store, WebReply, WebServer, free_port, root};
use crate::measure::{self, output};
use crate::thallo::{Setup, addition};

pub fn http(bench: &Bench) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    bench.report(["5,000 at once that wait 100 ms on HTTP, jobs/s", "  peak MiB"], || {
        let server = WebServer::start(|_| WebReply::new(200, "ok").after(Duration::from_millis(100)));
        let (url, jobs) = (server.url(), bench.options.jobs / 10);
        let setup = Setup::new(&bench.redis, &format!("concurrency = 5000\n[plugin.reach]\nhttp = ['{url}']"));
        setup.site.plugin("reach", "reach");
        setup.fill(jobs, |_| NewJob::builder("reach.get").payload(&url));
        let drain = setup.drain(jobs);
        let answers = setup.results::<IgnoredAny, (u16, String)>();
        assert_eq!(answers.iter().filter(|job| job.result == (200, "ok".into())).count() as u64, jobs);
        [drain.rate, drain.peak_mib]
    });
}

/// Compares a node that runs one job at a time with one native thread, which also decodes and encodes the JSON.
pub fn markdown(bench: &Bench) {
    let source = fs::read_to_string(root().join("docs/reference/plugins.md")).unwrap();
    let (page, jobs) = (source.chars().take(10_000).collect::<String>(), bench.options.jobs / 100);
    let (payload, html) = (serde_json::to_vec(&page).unwrap(), markdown::to_html(&page));
    let name = format!("markdown.render of {} bytes, jobs/s", page.len());
    bench.report([&name, "  natively", "  times slower"], || {
        let setup = Setup::new(&bench.redis, "concurrency = 1");
        setup.site.plugin("markdown", "markdown");
        setup.fill(jobs, |_| NewJob::builder("markdown.render").payload(&page));
        let ours = setup.drain(jobs).rate;
        assert_eq!(setup.results::<IgnoredAny, String>().iter().filter(|job| job.result == html).count() as u64, jobs);

        let start = Instant::now();
        for _ in 0..jobs {
            let page: String = serde_json::from_slice(&payload).unwrap();
            std::hint::black_box(serde_json::to_vec(&markdown::to_html(&page)).unwrap());
        }
        let native = jobs as f64 / start.elapsed().as_secs_f64();
        [ours, native, native / ours]
    });
}

pub fn languages(bench: &Bench) {
    let python = "from thallo import task\n\n@task\ndef add(ctx, pair):\n    return pair['a'] + pair['b']\n";
    let js = "export const add = (ctx, { a, b }) => a + b;\n";
    for (language, file, code, tools, link) in [
        ("python", "plugin.py", python, ".tools/python", ".venv"),
        ("js", "plugin.js", js, ".tools/js/node_modules", "node_modules"),
    ] {
        let project = Site::new(Store::Sqlite);
        project.ok(&["plugin", "new", "math", "--lang", language]);
        std::os::unix::fs::symlink(root().join(tools), project.path("math").join(link)).unwrap();
        project.write(&format!("math/{file}"), code);
        output(&mut project.command(&["plugin", "build", "math"]));
        bench.report([&format!("additions in {language}, jobs/s"), "  peak MiB", "  start and stop, ms"], || {
            let setup = Setup::new(&bench.redis, "");
            setup.site.write("plugins/math.wasm", fs::read(project.path("math/math.wasm")).unwrap());
            let (_, drain) = setup.additions(bench.options.jobs / 5, |n| addition(n, ""));
            [drain.rate, drain.peak_mib, start_and_stop(&setup)]
        });
    }
}

/// Compares drains that record or export spans with a plain one.
pub fn debugging(bench: &Bench) {
    let jobs = bench.options.jobs / 5;
    let names = [
        "a plain drain, jobs/s",
        "  with `record`, as a share of that",
        "  with a fresh instance for each job",
        "  with spans sent to a collector",
        "    the share of attempts whose spans it got",
        "  with spans and no collector",
    ];
    bench.report(names, || {
        let collector = WebServer::start(|_| WebReply::new(200, ""));
        let [plain, record, fresh, traced, absent] = [
            String::new(),
            "[plugin.math]\nrecord = true".into(),
            "[plugin.math]\nisolation = 'fresh'".into(),
            format!("[telemetry]\notlp = '{}'", collector.url()),
            format!("[telemetry]\notlp = 'http://127.0.0.1:{}'", free_port()),
        ]
        .map(|settings| Setup::new(&bench.redis, &settings).additions(jobs, |n| addition(n, "")).1.rate);
        let bodies = collector.requests().into_iter().map(|request| request.body);
        let spans: usize = bodies.map(|body| String::from_utf8_lossy(&body).matches("process default").count()).sum();
        [plain, record / plain, fresh / plain, traced / plain, spans as f64 / jobs as f64, absent / plain]
    });
}

pub fn idle(bench: &Bench) {
    const SECONDS: u64 = 10;
    let names = ["start and stop, ms", "an idle node's CPU, % of a core", "  requests to Redis a second", "  peak MiB"];
    bench.report(names, || {
        let setup = Setup::new(&bench.redis, "");
        let (took, node) = (start_and_stop(&setup), setup.site.node("a"));
        let threads = || fs::read_dir(format!("/proc/{}/task", node.pid())).unwrap();
        let nanos = |thread: fs::DirEntry| -> Option<f64> {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()
        };
        let cpu = || threads().filter_map(|thread| nanos(thread.ok()?)).sum::<f64>() / 1e9;
        let requests = || measure::info::<f64>(&bench.redis, "total_reads_processed");
        // Wait until the threads that served the start have ended, or their CPU time would vanish between the readings.
        std::thread::sleep(Duration::from_secs(SECONDS + 2));
        let before = [cpu(), requests()];
        std::thread::sleep(Duration::from_secs(SECONDS));
        let [cpu, requests] = [cpu() - before[0], requests() - before[1]].map(|spent| spent / SECONDS as f64);
        [took, cpu * 100.0, requests, measure::peak_mib(node.pid()).unwrap()]
    });
}

/// The milliseconds of `run --until-idle` with nothing to do.
fn start_and_stop(setup: &Setup<'_>) -> f64 {
    1000.0 / setup.drain(1).rate
}
