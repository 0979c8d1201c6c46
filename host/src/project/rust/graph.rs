//! Which crates go into a plugin, and which of them brings in which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::process::Command;

use crate::project::tool;

const SDK_CRATE: &str = "thallo-sdk";

/// Crates by name. Several versions of one crate count as one.
#[derive(Default)]
pub struct Graph {
    /// The project's own crate.
    pub root: String,
    crates: BTreeMap<String, Crate>,
}

#[derive(Default)]
struct Crate {
    dependencies: BTreeSet<String>,
    features: BTreeSet<String>,
}

impl Graph {
    /// Asks `cargo tree`. Macros and the dependencies of build scripts are left out, since they run on this machine.
    pub fn read(dir: &Path, target: &str) -> anyhow::Result<Self> {
        let mut cargo = Command::new("cargo");
        cargo.args(["tree", "--target", target, "--edges=normal,no-proc-macro", "--prefix=depth", "--color=never"]);
        Ok(Self::parse(&String::from_utf8_lossy(&tool::run(cargo.arg("--format={p}|{f}"), dir)?)))
    }

    /// Parses lines such as `2tokio v1.0.0|net,time (*)`. A crate's parent is on the last line of a lower depth.
    pub fn parse(tree: &str) -> Self {
        let (mut graph, mut path) = (Self::default(), Vec::<&str>::new());
        for line in tree.lines().take_while(|line| !line.is_empty()) {
            let (depth, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
            let (Ok(depth), Some((package, features))) = (depth.parse(), rest.rsplit_once('|')) else { continue };
            let name = package.split(' ').next().unwrap_or(package);
            path.truncate(depth);
            match path.last() {
                Some(parent) => _ = graph.crates.entry((*parent).into()).or_default().dependencies.insert(name.into()),
                None => graph.root = name.into(),
            }
            let features = features.trim_end_matches(" (*)").split(',').map(String::from);
            graph.crates.entry(name.into()).or_default().features.extend(features);
            path.push(name);
        }
        graph
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.crates.keys().map(String::as_str)
    }

    pub fn has_feature(&self, name: &str, feature: &str) -> bool {
        self.crates.get(name).is_some_and(|it| it.features.contains(feature))
    }

    pub fn depends_directly(&self, name: &str, dependency: &str) -> bool {
        self.crates.get(name).is_some_and(|it| it.dependencies.contains(dependency))
    }

    /// Whether something beside the SDK uses `tracing`, and the SDK is new enough to show its spans.
    pub fn wants_spans(&self) -> bool {
        let is_used = self.names().any(|name| name != SDK_CRATE && self.depends_directly(name, "tracing"));
        is_used && self.depends_directly(&self.root, SDK_CRATE) && self.depends_directly(SDK_CRATE, "tracing-core")
    }

    /// A shortest path to each crate that `start` reaches, without `start`. No path goes on past a crate that `is_end`.
    pub fn paths_from<'a>(&'a self, start: &'a str, is_end: impl Fn(&str) -> bool) -> BTreeMap<&'a str, Vec<&'a str>> {
        let (mut paths, mut queue) = (BTreeMap::from([(start, Vec::new())]), VecDeque::from([start]));
        while let Some(name) = queue.pop_front() {
            for next in self.crates.get(name).iter().flat_map(|it| &it.dependencies).map(String::as_str) {
                // No path leads through the SDK, whose dependencies all work in the sandbox. If one of them fails,
                // another crate has turned on the feature at fault.
                if next != SDK_CRATE && !paths.contains_key(next) {
                    paths.insert(next, [&paths[name][..], &[next]].concat());
                    queue.extend((!is_end(next)).then_some(next));
                }
            }
        }
        paths
    }
}
