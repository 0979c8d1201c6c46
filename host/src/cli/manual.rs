//! Tests that the manual's commands parse, its configurations load and its links resolve. The commands and
//! configurations of each released manual are tested too.

#[path = "../../../tests/support/manual.rs"]
mod frozen;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser as _;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::Cli;
use crate::config::Config;

#[derive(Default)]
struct Page {
    path: PathBuf,
    /// The language and the text of each code block.
    blocks: Vec<(String, String)>,
    links: Vec<String>,
    anchors: Vec<String>,
}

fn read(path: PathBuf) -> Page {
    let (source, mut text) = (fs::read_to_string(&path).unwrap(), String::new());
    let (mut page, mut language) = (Page { path, ..Page::default() }, String::new());
    for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                (language, text) = (name.to_string(), "".into())
            }
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                page.links.push(dest_url.to_string())
            }
            Event::Text(more) | Event::Code(more) => text += &more,
            Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
            Event::End(TagEnd::Heading(_)) => {
                let anchor = text.to_lowercase().replace(' ', "-");
                page.anchors.push(anchor.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
            }
            _ => {}
        }
    }
    page
}

fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = |folder| fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let manual = ["docs", "docs/tutorial", "docs/guides", "docs/reference"].into_iter().flat_map(files);
    let paths = manual.chain(files("plugins").chain([root.clone()]).map(|folder| folder.join("README.md")));
    let paths = paths.chain([root.join("CHANGELOG.md")]);
    paths.filter(|path| path.is_file() && path.extension().is_some_and(|it| it == "md")).map(read).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let blocks = pages().into_iter().flat_map(|page| page.blocks);
    let found: Vec<_> = blocks.filter(|block| block.0 == language).map(|block| block.1).collect();
    let released = frozen::released_blocks(None, language);
    assert!(found.len() > 10 && released.len() > 10);
    [found, released].concat()
}

#[test]
fn every_command_parses() {
    for line in blocks("sh").iter().flat_map(|block| block.lines()).filter(|line| line.starts_with("thallo ")) {
        let words =
            shlex::split(line).unwrap().into_iter().take_while(|word| !["&", "&&", "|", ">", "2>"].contains(&&**word));
        if let Err(error) = Cli::try_parse_from(words) {
            panic!("{line}\n{error}");
        }
    }
}

#[test]
fn every_configuration_loads() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for block in blocks("toml") {
        let text =
            block.replace("${REDIS_URL}", "redis://a.invalid").replace("${DATABASE_URL}", "postgres://a.invalid");
        fs::write(&file, text.replace("${", "").replace("}\"", "\"").replace("}@", "@")).unwrap();
        if let Err(error) = Config::load(Some(file.path()), None) {
            panic!("{block}\n{error}");
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let found = path.exists() && (anchor.is_empty() || read(path).anchors.iter().any(|it| it == anchor));
            assert!(found, "{}: {link}", page.path.display());
        }
    }
}
