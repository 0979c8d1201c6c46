//! Says which crate keeps a plugin from building or running, from cargo's errors or from the built file.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;
use wasmparser::{Parser, Payload};

use super::advice;
use super::graph::Graph;
use super::target::{ADD_TARGET, WITHOUT_WASI};

/// The crates through which others call JavaScript.
const JAVASCRIPT_GLUE: [&str; 4] = ["wasm-bindgen", "wasm-bindgen-futures", "js-sys", "web-sys"];

/// The start of a panic's message, and what it means. The linker keeps such a text only if some code can reach it.
const PANICS: [(&str, &str); 4] = [
    (
        "time not implemented on this platform",
        "calls `SystemTime::now` or `Instant::now`, which panic on this target. Use `ctx.now()`, or run \
         `rustup target add wasm32-wasip2`",
    ),
    (
        "there is no reactor running",
        "calls tokio's `spawn` or timers, which panic outside tokio's runtime. Use `join`, `ctx.sleep` and `ctx.timeout`",
    ),
    ("failed to spawn thread", "calls `thread::spawn`, which panics in the sandbox. Use `join`, or follow-up jobs"),
    (
        "cannot call wasm-bindgen imported functions",
        "calls JavaScript through wasm-bindgen, which panics in the sandbox. Turn off features such as `js` and `wasmbind`",
    ),
];

pub struct Diagnosis<'a> {
    graph: &'a Graph,
    target: &'a str,
    /// Why the plugin does not build, or would not load.
    pub errors: BTreeSet<String>,
    /// What would fail in a job that reaches it.
    pub warnings: BTreeSet<String>,
}

impl<'a> Diagnosis<'a> {
    /// Diagnoses a failed build from cargo's `stderr`. It finds no errors if the fault is in the project's own code,
    /// since the compiler has explained that.
    pub fn of_failure(graph: &'a Graph, target: &'a str, stderr: &str) -> Self {
        let mut diagnosis = Self::new(graph, target);
        let hint = if target == WITHOUT_WASI { format!("Try `{ADD_TARGET}`, or look") } else { "Look".into() };
        for name in names_after(stderr, "error: could not compile `").filter(|name| *name != graph.root) {
            let text = format!("does not compile, as shown above. {hint} for a feature that leaves that part out");
            diagnosis.blame(name, &text);
        }
        for name in
            names_after(stderr, "error: failed to run custom build command for `").filter(|it| *it != graph.root)
        {
            let text = "has a build script that failed, as shown above. C code needs clang and a C library for \
                        WebAssembly, as in the WASI SDK. Prefer a crate or a feature in pure Rust";
            diagnosis.blame(name, text);
        }
        let unresolved = ["undefined symbol: ", "failed to resolve import `", "unable to find library "];
        diagnosis.explain_imports(unresolved.iter().flat_map(|start| names_after(stderr, start)).collect());
        diagnosis
    }

    /// Diagnoses a plugin that did build, from its imports and the panic messages in it.
    pub fn of_plugin(graph: &'a Graph, target: &'a str, plugin: &[u8]) -> Self {
        let (mut diagnosis, imports) = (Self::new(graph, target), imports(plugin));
        let is_offered = |import: &&str| ["thallo:", "wasi:", "wasi_"].iter().any(|start| import.starts_with(start));
        // The modules inside a component import from each other, and its linker has checked them.
        if !Parser::is_component(plugin) {
            diagnosis.explain_imports(imports.iter().map(String::as_str).filter(|it| !is_offered(it)).collect());
        }
        let opens_sockets = imports.iter().any(|import| import.contains("-create-socket@"));
        if opens_sockets && diagnosis.warnings.is_empty() {
            let text =
                "the plugin or one of its crates uses `std::net`, which no grant opens. Use `ctx.connect(host, port)`";
            diagnosis.warnings.insert(text.into());
        }
        for (_, text) in PANICS.iter().filter(|(message, _)| memmem::find(plugin, message.as_bytes()).is_some()) {
            diagnosis.warnings.insert(format!("the plugin or one of its crates {text}"));
        }
        diagnosis
    }

    fn new(graph: &'a Graph, target: &'a str) -> Self {
        let mut diagnosis = Self { graph, target, errors: BTreeSet::new(), warnings: BTreeSet::new() };
        for (name, path) in diagnosis.outermost_crates() {
            let advice = advice::find(graph, target, name).filter(|advice| advice.fails_at_run_time);
            diagnosis.warnings.extend(advice.map(|advice| sentence(&path, advice.text)));
        }
        diagnosis
    }

    /// The path to each crate, except those that come only with a crate that has advice. The advice for reqwest, for
    /// example, also covers its TLS library.
    fn outermost_crates(&self) -> BTreeMap<&'a str, Vec<&'a str>> {
        self.graph.paths_from(&self.graph.root, |name| advice::find(self.graph, self.target, name).is_some())
    }

    /// Adds the advice for each well-known crate that is `culprit` or brings it in. If there is none, adds `text`.
    fn blame(&mut self, culprit: &str, text: &str) {
        let (crates, mut errors) = (self.outermost_crates(), Vec::new());
        for (name, path) in &crates {
            let Some(advice) = advice::find(self.graph, self.target, name) else { continue };
            if self.graph.paths_from(name, |_| false).contains_key(culprit) {
                errors.push(sentence(path, advice.text));
            }
        }
        if errors.is_empty() {
            errors.extend(crates.get(culprit).map(|path| sentence(path, text)));
        }
        self.warnings.retain(|warning| !errors.contains(warning));
        self.errors.extend(errors);
    }

    /// Explains functions that the plugin calls and no node has.
    fn explain_imports(&mut self, imports: BTreeSet<&str>) {
        let graph = self.graph;
        let (javascript, others): (Vec<_>, Vec<_>) = imports.into_iter().partition(|name| name.contains("__wb"));
        if !javascript.is_empty() {
            let first =
                if self.target == WITHOUT_WASI { format!("Run `{ADD_TARGET}`, or turn") } else { "Turn".into() };
            let text =
                format!("calls JavaScript through wasm-bindgen, and a node has none. {first} off its browser features");
            let uses_glue = |name: &&str| JAVASCRIPT_GLUE.iter().any(|glue| graph.depends_directly(name, glue));
            let users = graph.names().filter(|name| !JAVASCRIPT_GLUE.contains(name)).filter(uses_glue);
            users.for_each(|name| self.blame(name, &text));
        }
        let (threads, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|name| name.contains("pthread_"));
        if !threads.is_empty() {
            let text = "starts threads, which the sandbox does not have. Use `join`, or follow-up jobs";
            self.errors.insert(format!("the plugin or one of its crates {text}"));
        }
        if !others.is_empty() {
            let shown =
                others.iter().take(5).map(|name| name.trim_start_matches("env::")).collect::<Vec<_>>().join(", ");
            self.errors
                .insert(format!("the plugin or one of its crates needs what the sandbox does not have: {shown}"));
            let bindings = graph.names().filter(|name| name.ends_with("-sys") && !JAVASCRIPT_GLUE.contains(name));
            bindings.for_each(|name| {
                self.blame(name, "binds a C library, and may be the cause. Prefer a crate in pure Rust")
            });
        }
    }
}

/// A sentence about the last crate of `path`, such as "`getrandom`, which comes with `rand` > `rand_core`, has no ..".
fn sentence(path: &[&str], text: &str) -> String {
    match path {
        [] => format!("the plugin {text}"),
        [name] => format!("`{name}` {text}"),
        [parents @ .., name] => format!("`{name}`, which comes with `{}`, {text}", parents.join("` > `")),
    }
}

/// The word after `start`, in each line that has it.
fn names_after<'t>(text: &'t str, start: &'t str) -> impl Iterator<Item = &'t str> {
    text.lines().filter_map(move |line| line.split_once(start)?.1.split(['`', ' ']).next())
}

/// What each core module imports, as `module::name`. Parse errors are ignored here, since loading the plugin
/// afterwards reports them.
fn imports(plugin: &[u8]) -> Vec<String> {
    let sections = Parser::new(0).parse_all(plugin).map_while(Result::ok).filter_map(|section| match section {
        Payload::ImportSection(imports) => Some(imports.into_imports().map_while(Result::ok)),
        _ => None,
    });
    sections.flatten().map(|import| format!("{}::{}", import.module, import.name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WASI: &str = "wasm32-wasip2";

    /// `tree` has a word for each line of `cargo tree`, as `DEPTHname|features`.
    fn graph(tree: &str) -> Graph {
        Graph::parse(&format!("0app v0.1.0 (/a|b)|\n{}", tree.replace(' ', "\n").replace('|', " v1.0.0|")))
    }

    #[track_caller]
    fn assert_start_with(messages: &BTreeSet<String>, starts: &[&str]) {
        let all_fit = messages.iter().zip(starts).all(|(message, start)| message.starts_with(start));
        assert!(all_fit && messages.len() == starts.len(), "{messages:#?}");
    }

    #[test]
    fn a_failure_is_laid_at_the_outermost_crate_that_has_advice() {
        let graph = graph("1thallo-sdk| 2tokio|net 1stripe| 2reqwest| 3tokio|net 3rustls| 4ring|");
        let stderr = "error: failed to run custom build command for `ring v0.17.14`\n\
                      error: could not compile `tokio` (lib) due to 1 previous error";
        let diagnosis = Diagnosis::of_failure(&graph, WASI, stderr);
        assert_start_with(&diagnosis.errors, &["`reqwest`, which comes with `stripe`, needs sockets"]);
        assert_start_with(&diagnosis.warnings, &[]);
    }

    #[test]
    fn an_unknown_crate_is_named_with_the_path_that_brings_it_in() {
        let graph = graph("1a| 2b| 3c-sys| 1d|");
        let failure = |stderr| Diagnosis::of_failure(&graph, WASI, stderr).errors;
        let script = failure("error: failed to run custom build command for `c-sys v1.0.0`");
        assert_start_with(&script, &["`c-sys`, which comes with `a` > `b`, has a build script"]);
        assert_start_with(&failure("error: could not compile `d` (lib)"), &["`d` does not compile"]);
        assert_start_with(&failure("error: could not compile `app` (lib)"), &[]);
        let link = failure("rust-lld: error: a.o: undefined symbol: dlopen\nerror: could not compile `app` (lib)");
        assert_start_with(&link, &["`c-sys`, which comes with `a` > `b`, binds a C library", "the plugin or one"]);
        assert!(link.last().unwrap().ends_with("does not have: dlopen"));
        let threads = failure("rust-lld: error: a.o: undefined symbol: pthread_create");
        assert_start_with(&threads, &["the plugin or one of its crates starts threads"]);
    }

    #[test]
    fn an_import_of_wasm_bindgen_names_the_crates_that_use_it() {
        let graph = graph("1chrono| 2js-sys| 3wasm-bindgen| 1mail| 2web-time| 3wasm-bindgen|");
        let plugin = r#"(module (import "__wbindgen_placeholder__" "__wbindgen_describe" (func)))"#;
        let diagnosis = Diagnosis::of_plugin(&graph, WITHOUT_WASI, &wat::parse_str(plugin).unwrap());
        let starts = ["`chrono` asks a browser", "`web-time`, which comes with `mail`, calls JavaScript"];
        assert_start_with(&diagnosis.errors, &starts);
    }

    #[test]
    fn what_fails_only_when_a_job_reaches_it_is_a_warning() {
        let graph = graph("1lettre|builder 1redis| 1ring|");
        let plugin = r#"(module (import "thallo:plugin/log@1.1.0" "write" (func)) (data "failed to spawn thread"))"#;
        let diagnosis = Diagnosis::of_plugin(&graph, WASI, &wat::parse_str(plugin).unwrap());
        assert_start_with(&diagnosis.errors, &[]);
        assert_start_with(
            &diagnosis.warnings,
            &["`redis` opens sockets", "the plugin or one of its crates calls `thread"],
        );
    }
}
