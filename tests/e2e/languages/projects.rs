//! `thallo plugin new` and `thallo plugin build`, up to where a language's tools take over.

use std::fs;

use super::{assert_has, refusal};
use crate::harness::{Site, Store};

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    let mut site = Site::new(Store::Sqlite);
    let no_programs = ("PATH", site.path("plugins").display().to_string());
    for (dir, lang, env, command) in [
        ("a", "rust", no_programs.clone(), "https://sh.rustup.rs | sh -s -- --target wasm32-wasip2"),
        ("b", "rust", ("RUSTC", "false".into()), "rustup target add wasm32-wasip2"),
        ("x y/c", "Python", no_programs.clone(), "python3 -m venv 'x y/c/.venv' && 'x y/c/.venv/bin/pip' install comp"),
        ("d", "js", no_programs, "&& (cd d && npm install)"),
        ("e", "javascript", ("UNUSED", String::new()), "  (cd e && npm install)"),
    ] {
        site.env = vec![env];
        assert_has(&site.ok(&["plugin", "new", dir, "--lang", lang]), command);
        assert_has(&refusal(&site, &["plugin", "build", dir], 1), command);
    }
}

#[test]
fn new_overwrites_nothing_and_refuses_a_name_that_would_not_build() {
    let site = Site::new(Store::Sqlite);
    site.write("plugins/notes", "mine");
    for (name, cause) in [
        ("plugins", "is not an empty folder"),
        ("plugins/notes", "is not an empty folder"),
        ("a.b", "may hold only"),
        ("2nd", "start with a letter"),
    ] {
        assert_has(&refusal(&site, &["plugin", "new", name], 2), cause);
    }
    assert_eq!(fs::read_dir(site.path("plugins")).unwrap().count(), 1);
    assert!(!site.path("a.b").exists());
}

#[test]
fn build_names_what_is_wrong_with_a_project() {
    let site = Site::new(Store::Sqlite);
    assert_has(&refusal(&site, &["plugin", "build"], 2), "`thallo plugin new NAME` makes a project");
    site.write("pyproject.toml", "[project]\r\n");
    assert_has(&refusal(&site, &["plugin", "build"], 2), "pyproject.toml: it has no `project.name`");
    site.write("package.json", "\u{feff}{\"name\": \"@acme/mailer\"}");
    assert_has(&refusal(&site, &["plugin", "build"], 2), "has pyproject.toml and package.json: choose with --lang");
    assert_has(&refusal(&site, &["plugin", "build", "--lang", "js"], 1), "building mailer");
}
