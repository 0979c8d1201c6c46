//! Builds a JavaScript or TypeScript project with the build.js of the package `thallo` that the project has installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::first_steps::FirstSteps;
use super::lang::Lang;
use super::layout::SDK_DIR;
use super::tool::{self, Missing, quoted};
use super::{kit, package};

/// The build runs the engine inside Node.js, where deep recursion needs more than the default stack. In KiB.
const STACK_SIZE_FLAG: &str = "--stack-size=6000";

/// An entry of `dependencies` in package.json.
struct Dependency {
    name: String,
    /// A tarball or a folder. Without one, the dependency is this program's version in the registry.
    path: Option<PathBuf>,
}

impl Dependency {
    fn specifier(&self) -> String {
        self.path.as_ref().map_or(package::VERSION.into(), |path| format!("file:{}", path.display()))
    }

    /// A folder needs npm's option `install-links`. Without it, npm only links to the folder, and does not install the
    /// folder's own dependencies.
    fn is_folder(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.is_dir())
    }
}

/// A package.json that is missing or does not parse counts as no package, which the build reports as missing.
fn manifest_in(folder: &Path) -> Option<Value> {
    serde_json::from_str(fs::read_to_string(folder.join("package.json")).ok()?.trim_start_matches('\u{feff}')).ok()
}

/// The folder and the manifest of the package that Node.js finds from `dir`. It looks in each folder above too.
fn resolve(dir: &Path, name: &str) -> Option<(PathBuf, Value)> {
    dir.canonicalize().ok()?.ancestors().find_map(|folder| {
        let found = folder.join("node_modules").join(name).canonicalize().ok()?;
        manifest_in(&found).map(|manifest| (found, manifest))
    })
}

/// The local files that the project in `folder` has installed this version of `thallo` and its binary from.
fn local_dependencies(folder: &Path) -> Option<Vec<Dependency>> {
    manifest_in(&folder.join("node_modules/thallo")).filter(|it| it["version"] == package::VERSION)?;
    let manifest = manifest_in(folder)?;
    let tables = ["dependencies", "devDependencies", "optionalDependencies"].map(|table| manifest[table].as_object());
    let entries = tables.into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|(name, _)| *name == "thallo" || name.starts_with("@thallo/"))
        .filter_map(|(name, specifier)| {
            let path = folder.join(specifier.as_str()?.strip_prefix("file:")?).canonicalize().ok()?;
            (!path.ends_with(SDK_DIR)).then(|| Dependency { name: name.clone(), path: Some(path) })
        })
        .collect();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found.iter().any(|it| it.name == "thallo").then_some(found)
}

/// The dependencies that give a project this program's version of the package. If the user has installed that from
/// local files before, they name the same files.
fn dependencies(dir: &Path) -> Vec<Dependency> {
    let (dir, program) = (dir.canonicalize().unwrap_or_default(), package::program());
    dir.ancestors().chain(program.ancestors()).find_map(local_dependencies).unwrap_or_else(|| {
        let path = package::in_checkout("js").filter(|_| !package::is_from_npm());
        vec![Dependency { name: "thallo".into(), path }]
    })
}

/// The command that adds the package to the project in the current folder.
fn add_package_command(dir: &Path) -> String {
    let dependencies = dependencies(dir);
    let option = if dependencies.iter().any(Dependency::is_folder) { "--install-links" } else { "--save-exact" };
    let word = |it: &Dependency| it.path.as_deref().map_or_else(|| format!("thallo@{}", package::VERSION), quoted);
    format!("npm install {option} {}", dependencies.iter().map(word).collect::<Vec<_>>().join(" "))
}

/// The command that installs Node.js, if that is missing.
fn missing_node() -> Option<&'static str> {
    let install = if cfg!(target_os = "macos") { "brew install node" } else { "sudo apt-get install nodejs npm" };
    (!tool::is_installed("node")).then_some(install)
}

/// The folder of the project's package, if it is ready to build with.
fn installed_package(dir: &Path) -> anyhow::Result<PathBuf> {
    let in_project = |command: &str| format!("(cd {} && {command})", quoted(dir));
    let Some((sdk, manifest)) = resolve(dir, "thallo") else {
        let own = manifest_in(dir).unwrap_or_default();
        let is_listed = ["dependencies", "devDependencies"].iter().any(|table| own[table]["thallo"].is_string());
        let install = in_project(&if is_listed { "npm install".into() } else { add_package_command(dir) });
        return Err(Missing { what: "the npm package thallo", install }.into());
    };
    let version = manifest["version"].as_str().unwrap_or("of no version");
    if version != package::VERSION {
        return Err(package::version_mismatch(&sdk, version, &in_project(&add_package_command(dir))));
    }
    let mut needed = manifest["dependencies"].as_object().into_iter().flatten();
    if needed.any(|(name, _)| resolve(&sdk, name).is_none()) {
        let install = in_project("npm install --install-links");
        return Err(Missing { what: "a package that thallo needs", install }.into());
    }
    Ok(sdk)
}

pub fn create(lang: Lang, name: &str, dir: &Path) -> anyhow::Result<()> {
    let dependencies = dependencies(dir);
    let lines: Vec<_> =
        dependencies.iter().map(|it| format!("{}: {}", json!(it.name), json!(it.specifier()))).collect();
    kit::write_template(lang, name, &lines.join(",\n    "), dir)?;
    if dependencies.iter().any(Dependency::is_folder) {
        let path = dir.join(".npmrc");
        fs::write(&path, "install-links=true\n").with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

pub fn first_steps(lang: Lang, dir: &Path) -> FirstSteps {
    // A JavaScript project needs nothing but `thallo`, which a folder above it may have.
    let needs_packages = lang == Lang::Ts || installed_package(dir).is_err();
    let install = missing_node().into_iter().chain(needs_packages.then_some("npm install")).map(Into::into).collect();
    let has_program = resolve(dir, "thallo").is_some_and(|(_, manifest)| manifest.get("bin").is_some());
    let thallo = if has_program || package::is_from_npm() { "npx thallo" } else { "thallo" };
    FirstSteps { install, test: "npm test", thallo }
}

/// The error message that says how to move a project of Thallo 0.1.0 from its copy of the SDK to the package.
pub fn upgrade_steps(dir: &Path) -> String {
    format!(
        "{} names {SDK_DIR}, but the JavaScript SDK is now the npm package thallo. Replace that copy with:\n  \
         (cd {} && npm uninstall thallo && rm -rf {SDK_DIR} && {})",
        dir.join("package.json").display(),
        quoted(dir),
        add_package_command(dir),
    )
}

/// Builds the project in `dir` into the file `output`, which is relative to `dir`.
pub fn build(dir: &Path, plugin_name: &str, output: &Path) -> anyhow::Result<()> {
    if let Some(install) = missing_node() {
        return Err(Missing { what: "Node.js", install: install.into() }.into());
    }
    let mut node = Command::new("node");
    node.arg(STACK_SIZE_FLAG).arg(installed_package(dir)?.join("build.js")).arg(plugin_name).arg(output);
    tool::run(node.stdout(std::io::stderr()), dir).map(drop)
}
