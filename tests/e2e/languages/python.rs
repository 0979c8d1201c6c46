//! Python, from an empty folder.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use super::context::{Stage, trials};
use super::{append, assert_has, build, copy, succeed};
use crate::harness::{Site, Store, root};

fn project() -> Site {
    let site = Site::new(Store::Sqlite);
    site.ok(&["plugin", "new", "hello", "--lang", "python"]);
    symlink(root().join(".tools/python"), site.path("hello/.venv")).unwrap();
    site
}

#[test]
fn a_python_plugin_has_the_whole_context_and_its_libraries() {
    let site = project();
    copy(&site, "tests/e2e/languages/context.py", "hello/context.py");
    site.write("hello/manual.py", trials("python").concat());
    append(&site, "hello/plugin.py", "import context, manual\n");
    assert_eq!(build(&mut site.command(&["plugin", "build", "hello"])), "hello/hello.wasm\n");

    let stage = Stage::new(Store::Redis, &fs::read(site.path("hello/hello.wasm")).unwrap());
    stage.check_everything(
        "python",
        ["ValueError: boom", "File \"context.py\", line 26, in explode\n    raise ValueError"],
    );
    assert_eq!(succeed(&stage.site, "p.library", Value::Null)["result"], "&lt;b&gt; 2");
}

#[test]
fn a_python_module_that_does_not_import_fails_the_build() {
    let site = project();
    append(&site, "hello/plugin.py", "import not_installed\n");
    let output = site.command(&["plugin", "build", "hello", "--install"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), "No module named 'not_installed'");
    assert!(!site.path("plugins/hello.wasm").exists());
}
