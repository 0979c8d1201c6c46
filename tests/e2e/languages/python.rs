//! Python, from an empty folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::context::{Fixture, trials};
use super::debugging::{self, Trouble};
use super::{append, assert_has, build, copy, succeed};
use crate::harness::{Site, Store, WebReply, WebServer, root, snippets};

const SECRET: &str = "not for the plugin's file";

fn project() -> Site {
    let site = Site::new(Store::Sqlite);
    site.ok(&["plugin", "new", "hello", "--lang", "python"]);
    symlink(root().join(".tools/python"), site.path("hello/.venv")).unwrap();
    site
}

/// A build takes long, so one plugin serves all of these checks.
#[test]
fn a_python_plugin_has_the_whole_context_and_its_libraries() {
    let site = project();
    copy(&site, "tests/e2e/languages/context.py", "hello/context.py");
    site.write("hello/manual.py", trials("python").concat());
    site.write("hello/trouble.py", debugging::source("py"));
    append(&site, "hello/plugin.py", "import context, manual, trouble\n");
    add_files(&site);
    super::python_runtime::add_to(&site);
    super::libraries::add_python_cases(&site);
    add_the_manuals_snippets(&site);
    assert_eq!(build(&mut site.command(&["plugin", "build", "hello"])), "hello/hello.wasm\n");

    let plugin = fs::read(site.path("hello/hello.wasm")).unwrap();
    let fixture = Fixture::new(Store::Redis, &plugin);
    fixture.check_everything(
        "python",
        ["ValueError: boom", "File \"context.py\", line 26, in explode\n    raise ValueError"],
    );
    assert_eq!(succeed(&fixture.site, "p.library", Value::Null)["result"], "&lt;b&gt; 2");
    late_imports_find_their_files(&fixture.site);
    only_what_the_code_can_reach_is_packed(&fixture.site, &plugin);
    the_manuals_snippets_run(&site);
    super::python_runtime::check(&plugin);
    super::libraries::requests_httpx_and_smtplib_reach_their_servers(&plugin);
    Trouble::new(Store::Sqlite, &plugin, "trouble.py").check_everything();
    an_edit_to_a_function_keeps_the_snapshot(&site, &plugin);
}

/// Adds the package `shop`, with files that it needs and files that must stay out.
fn add_files(site: &Site) {
    for folder in ["shop/templates", "sql"] {
        fs::create_dir_all(site.path("hello").join(folder)).unwrap();
    }
    copy(site, "tests/e2e/languages/python_files.py", "hello/shop/__init__.py");
    site.write("hello/shop/post.py", "NAME = 'post'");
    site.write("hello/shop/rates.json", "[1]");
    site.write("hello/shop/templates/mail.txt", "Dear {{ name }}");
    site.write("hello/sql/orders.sql", "SELECT 1");
    for file in [".env", "notes.txt", "shop/app.db", "shop/server.key", "shop/old.wasm"] {
        site.write(&format!("hello/{file}"), SECRET);
    }
    append(site, "hello/plugin.py", "import shop\n");
}

fn add_the_manuals_snippets(site: &Site) {
    let page = fs::read_to_string(root().join("docs/reference/python.md")).unwrap();
    // The third snippet, which mentions "trial", is run through `trials`.
    assert_eq!(page.matches("```python\n").count(), 3, "docs/reference/python.md has a snippet that no test runs");
    for word in ["statuses", "receipt"] {
        site.write(&format!("hello/{word}.py"), snippets("reference/python", "python", word).concat());
        append(site, "hello/plugin.py", &format!("import {word}\n"));
    }
    append(site, "hello/pyproject.toml", &snippets("reference/python", "toml pyproject.toml", "include").concat());
    for folder in ["templates/drafts", "data"] {
        fs::create_dir_all(site.path("hello").join(folder)).unwrap();
    }
    site.write("hello/templates/receipt.txt", "{{ name }} paid at {{ time }}");
    site.write("hello/templates/drafts/next.txt", SECRET);
    site.write("hello/data/postcodes.db", "");
}

fn late_imports_find_their_files(site: &Site) {
    let expected = json!({
        "email": "Subject: =?utf-8?q?Zo=C3=AB?=",
        "zipfile": "packed",
        "encoding": "93fa967b",
        "version": true,
        "resource": "[1]",
        "beside": "SELECT 1",
        "template": "Dear Ada",
        "summer": "2030-07-01T00:00:00+02:00",
        "own": "post",
    });
    assert_eq!(succeed(site, "p.late", Value::Null)["result"], expected);
    assert_eq!(succeed(site, "p.optional", Value::Null)["result"], "no Pillow");
}

fn only_what_the_code_can_reach_is_packed(site: &Site, plugin: &[u8]) {
    let data =
        ["data/postcodes.db", "shop/rates.json", "shop/templates/mail.txt", "sql/orders.sql", "templates/receipt.txt"];
    let mut packages = [&["jinja2", "markupsafe", "tzdata"][..], &super::libraries::PYTHON_PACKAGES].concat();
    packages.sort_unstable();
    let expected = json!({"data": data, "packages": packages});
    assert_eq!(succeed(site, "p.packed", Value::Null)["result"], expected);
    assert!(!String::from_utf8_lossy(plugin).contains(SECRET));
}

fn the_manuals_snippets_run(site: &Site) {
    let web = WebServer::start(|request| WebReply::new(if request.path == "/" { 200 } else { 404 }, ""));
    site.configure(&format!("[plugin.hello]\nhttp = [{:?}]", web.url()));
    let exec = |task, payload: Value| site.ok(&["exec", "hello/hello.wasm", task, "--payload", &payload.to_string()]);
    assert_eq!(exec("statuses", json!([web.url(), format!("{}/gone", web.url())])).trim(), "[200,404]");
    let order = json!({"name": "Ada", "paid_at": "2030-01-02T03:04:00Z"});
    assert_eq!(exec("receipt", order).trim(), r#""Ada paid at 12:04""#);
}

fn an_edit_to_a_function_keeps_the_snapshot(site: &Site, plugin: &[u8]) {
    let rebuild = || {
        let output = site.command(&["plugin", "build", "hello"]).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && log.contains("keeping the last snapshot"), "{log}");
    };
    rebuild();
    assert!(fs::read(site.path("hello/hello.wasm")).unwrap() == plugin, "the same project gave another plugin");

    let source = fs::read_to_string(site.path("hello/shop/__init__.py")).unwrap();
    let source = source.replace(r#"return "before""#, "word = 'after'\n    return word");
    site.write("hello/shop/__init__.py", &source);
    rebuild();
    assert_eq!(site.ok(&["exec", "hello/hello.wasm", "edited"]).trim(), r#""after""#);
    let frame = format!("line {}, in moved\n    raise ValueError", source.lines().count());
    assert_has(&site.run(&["exec", "hello/hello.wasm", "moved"]).stderr, &frame);
}

#[test]
fn a_python_module_that_does_not_import_fails_the_build() {
    let site = project();
    site.write("hello/reports.py", "def draw():\n    from PIL import Image\n");
    let late = "def late():\n    import reports, bitarray, misspelt, imghdr, lzma\n    from thallo import client\n";
    append(&site, "hello/plugin.py", &format!("import not_installed\n{late}"));
    let output = site.command(&["plugin", "build", "hello", "--install"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    for part in [
        "No module named 'not_installed'",
        "misspelt is not installed",
        "File \"reports.py\", line 2",
        "cannot run in a plugin: it needs native code, which is not WebAssembly. Use pypng",
        "Install a WASI wheel of it",
        "no longer has imghdr. Install standard-imghdr",
        "has no module _lzma. Use `gzip`",
        "thallo.client cannot run in a plugin: it is for applications",
    ] {
        assert_has(&String::from_utf8_lossy(&output.stderr), part);
    }
    assert!(!site.path("plugins/hello.wasm").exists());
}

#[test]
fn the_python_build_chooses_files_packages_and_when_to_keep_a_snapshot() {
    let mut python = Command::new(root().join(".tools/python/bin/python"));
    python.args(["-B", "tests/e2e/languages/python_build.py"]).current_dir(root());
    build(python.env("PYTHONPATH", root().join("plugin-sdk/python")));
}
