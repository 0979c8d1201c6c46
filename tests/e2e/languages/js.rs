//! JavaScript, from an empty folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::context::{Stage, trials};
use super::{append, assert_has, build, copy, refusal, succeed};
use crate::harness::{Site, Store, root};

/// The template's tasks, context.js, the manual's snippet and the crawler in one plugin, since each takes long to build and compile.
pub static PLUGIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let site = project();
    copy(&site, "tests/e2e/languages/context.js", "hello/context.js");
    copy(&site, "plugins/crawler/plugin.js", "hello/crawler.js");
    append(&site, "hello/plugin.js", "export * from './context.js';\nexport { default, page } from './crawler.js';\n");
    for (number, source) in trials("js").into_iter().enumerate() {
        site.write(&format!("hello/manual{number}.js"), source);
        append(&site, "hello/plugin.js", &format!("export * from './manual{number}.js';\n"));
    }
    build(site.command(&["plugin", "build"]).current_dir(site.path("hello")));
    fs::read(site.path("hello/hello.wasm")).unwrap()
});

fn project() -> Site {
    let site = Site::new(Store::Sqlite);
    site.ok(&["plugin", "new", "hello", "--lang", "js"]);
    symlink(root().join(".tools/js/node_modules"), site.path("hello/node_modules")).unwrap();
    site
}

#[test]
fn a_javascript_plugin_has_the_whole_context() {
    let stage = Stage::new(Store::Sqlite, &PLUGIN);
    stage.check_everything("js", ["RangeError: boom", "at explode (context.js:16)"]);
}

#[test]
fn what_a_javascript_job_leaves_running_cannot_act_in_the_next() {
    let stage = Stage::new(Store::Sqlite, &PLUGIN);
    assert_eq!(succeed(&stage.site, "p.litter", Value::Null)["result"], Value::Null);
    assert_eq!(succeed(&stage.site, "p.litter", Value::Null)["result"], json!([false, "Invalid"]));
}

#[test]
fn a_module_of_node_fails_the_build_and_is_named() {
    let site = project();
    append(&site, "hello/plugin.js", "export { readFileSync } from 'node:fs';\n");
    assert_has(&refusal(&site, &["plugin", "build", "hello"], 1), "Could not resolve \"node:fs\"");
}

#[test]
fn the_template_and_the_crawler_name_the_versions_that_are_tested() {
    let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    let site = project();
    for manifest in [site.path("hello/package.json"), root().join("plugins/crawler/package.json")].map(read) {
        let packages = ["dependencies", "devDependencies"].iter().flat_map(|list| manifest[list].as_object().unwrap());
        for (name, version) in packages.filter(|(name, _)| *name != "thallo") {
            assert_eq!(read(site.path(&format!("hello/node_modules/{name}/package.json")))["version"], *version);
        }
    }
}
