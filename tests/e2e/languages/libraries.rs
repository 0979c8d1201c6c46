//! A few of the cases in tests/libraries, against its real servers. `make libraries` runs them all.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{append, build, copy, js};
use crate::harness::{Site, Store, root};

const PYTHON_CASES: [&str; 3] = ["requests", "httpx_async", "smtplib"];
const JS_CASES: [&str; 3] = ["axios", "nodemailer", "ioredis"];

/// What the Python cases import, with all that it requires.
pub const PYTHON_PACKAGES: [&str; 10] = [
    "anyio",
    "certifi",
    "charset_normalizer",
    "h11",
    "httpcore",
    "httpx",
    "idna",
    "requests",
    "typing_extensions.py",
    "urllib3",
];

/// A case reads its servers' addresses as it is imported, and the plugin's other tests have no such servers. So each
/// task imports its case only when it runs.
const PYTHON_TASKS: &str = r#"
import itertools

from thallo import task

jobs = itertools.count(1)


@task
def requests(ctx, job):
    from cases.requests import run

    return {"jobs": next(jobs), "value": run(job)}


@task
async def httpx_async(ctx, job):
    from cases.httpx_async import run

    return {"jobs": next(jobs), "value": await run(job)}


@task
def smtplib(ctx, job):
    from cases.smtplib import run

    return {"jobs": next(jobs), "value": run(job)}
"#;

/// A Python build takes long, so these cases join the project `hello` of another test.
pub fn add_python_cases(site: &Site) {
    copy_cases(site, "python", "py", &PYTHON_CASES);
    site.write("hello/cases/__init__.py", "");
    site.write("hello/libraries.py", PYTHON_TASKS);
    append(site, "hello/plugin.py", "import libraries\n");
}

pub fn requests_httpx_and_smtplib_reach_their_servers(plugin: &[u8]) {
    run_cases(plugin, "python", &PYTHON_CASES);
}

#[test]
fn axios_nodemailer_and_ioredis_reach_their_servers_twice_from_one_instance() {
    let site = js::project();
    copy_cases(&site, "js", "js", &JS_CASES);
    let tasks = JS_CASES.map(|case| {
        format!(
            "import {{ run as run_{case} }} from './cases/{case}.js';\n\
             export const {case} = async (ctx, job) => ({{ jobs: ++jobs, value: await run_{case}(job) }});\n"
        )
    });
    site.write("hello/plugin.js", format!("let jobs = 0;\n{}", tasks.concat()));
    build(&mut site.command(&["plugin", "build", "hello"]));
    run_cases(&fs::read(site.path("hello/hello.wasm")).unwrap(), "js", &JS_CASES);
}

fn copy_cases(site: &Site, language: &str, extension: &str, cases: &[&str]) {
    fs::create_dir(site.path("hello/cases")).unwrap();
    for case in cases {
        let file = format!("{case}.{extension}");
        copy(site, &format!("tests/libraries/{language}/{file}"), &format!("hello/cases/{file}"));
    }
}

/// The runner starts the servers and a node, and checks each job's result and what the servers received.
fn run_cases(plugin: &[u8], language: &str, cases: &[&str]) {
    let site = Site::new(Store::Sqlite);
    site.write("p.wasm", plugin);
    let mut runner = Command::new(root().join(".tools/libraries/bin/python"));
    runner.args(["-B", "-m", "runner.check", env!("CARGO_BIN_EXE_thallo")]).arg(site.path("p.wasm"));
    runner.args(cases.iter().map(|case| format!("{language}/{case}"))).current_dir(root().join("tests/libraries"));
    // The build has left the plugin's compiled code in this cache.
    runner.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    build(&mut runner);
}
