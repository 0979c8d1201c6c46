//! Builds a Python project with `thallo_build`, which is a part of the package `thallo` that the project has installed.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use url::Url;

use super::first_steps::FirstSteps;
use super::layout::{BUILD_DIR, SDK_DIR};
use super::package;
use super::tool::{self, Missing, quoted};

/// A Python, and what it has installed. The plugin's libraries are those of the environment that builds it.
#[derive(Deserialize)]
struct Environment {
    python: PathBuf,
    prefix: PathBuf,
    /// The version of the package `thallo`.
    version: Option<String>,
    /// The local wheel or folder that the package was installed from.
    origin: Option<String>,
    has_pip: bool,
    has_pytest: bool,
}

impl Environment {
    /// Asks `python` to describe itself. Gives `None` if it does not run, since callers try Pythons that may not exist.
    fn of(python: impl AsRef<Path>) -> Option<Self> {
        let mut command = Command::new(python.as_ref());
        // The script runs in `/`, since a project's own modules could hide those that it imports.
        command.args(["-B", "-c", include_str!("python_environment.py")]).current_dir("/");
        // Only the last line is the script's, since a `sitecustomize` module may print before it.
        serde_json::from_str(String::from_utf8_lossy(&command.output().ok()?.stdout).lines().last()?).ok()
    }

    fn has_this_version(&self) -> bool {
        self.version.as_deref() == Some(package::VERSION)
    }

    /// The command that installs `requirement` here. An environment with no pip is taken to be one that uv made.
    fn install_command(&self, requirement: &str) -> String {
        let (python, requirement) = (quoted(&self.python), quoted(Path::new(requirement)));
        if self.has_pip {
            format!("{python} -m pip install {requirement}")
        } else {
            format!("uv pip install --python {python} {requirement}")
        }
    }
}

/// The virtual environments that a project may share with other code: the active one, and then the nearest above it.
fn shared_environments(dir: &Path) -> impl Iterator<Item = Environment> + use<> {
    // Another user could have put a program in a folder such as /tmp/.venv.
    let is_own = |venv: &PathBuf| venv.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
    let dir = dir.canonicalize().unwrap_or_default();
    let enclosing = dir.ancestors().skip(1).map(|folder| folder.join(".venv")).find(is_own);
    let active = env::var_os("VIRTUAL_ENV").and_then(|venv| path::absolute(venv).ok());
    active.into_iter().chain(enclosing).filter_map(|venv| Environment::of(venv.join("bin/python")))
}

/// The environment that this program was installed into, and then the Python on `PATH`, which may be conda's.
fn other_environments() -> impl Iterator<Item = Environment> {
    let own = package::is_from_wheel().then(|| package::program().with_file_name("python3"));
    own.into_iter().chain(["python3".into()]).filter_map(Environment::of)
}

/// The environment to build with. That is the project's `.venv` if there is one, whatever it holds. Otherwise it is the
/// first environment that has the package, or else the virtual environment that should get it.
fn environment(dir: &Path) -> Option<Environment> {
    let venv = path::absolute(dir.join(".venv")).ok()?;
    if venv.exists() {
        return Environment::of(venv.join("bin/python"));
    }
    let mut all = shared_environments(dir).chain(other_environments());
    all.find(|it| it.version.is_some()).or_else(|| shared_environments(dir).next())
}

/// The requirement that gives a project this program's version of the package. If the user has installed that from a
/// local wheel or folder before, it names the same one.
pub fn requirement(dir: &Path) -> String {
    let installed = shared_environments(dir).chain(other_environments()).find(Environment::has_this_version);
    let origin = match installed {
        Some(Environment { origin: Some(origin), .. }) => Some(origin),
        _ if package::is_from_wheel() => None,
        _ => package::in_checkout("python").and_then(|sdk| Url::from_file_path(sdk).ok()).map(String::from),
    };
    origin.map_or_else(|| format!("thallo=={}", package::VERSION), |origin| format!("thallo @ {origin}"))
}

/// The command that gives the project the package.
fn install_command(dir: &Path) -> String {
    let requirement = requirement(dir);
    environment(dir).map(|it| it.install_command(&requirement)).unwrap_or_else(|| {
        let (venv, pip) = (quoted(&dir.join(".venv")), quoted(&dir.join(".venv/bin/pip")));
        format!("python3 -m venv {venv} && {pip} install {}", quoted(Path::new(&requirement)))
    })
}

pub fn first_steps(dir: &Path) -> FirstSteps {
    // uv sets this variable for the programs that it runs. It makes the project's environment from pyproject.toml.
    if env::var_os("UV").is_some() {
        return FirstSteps { install: Vec::new(), test: "uv run pytest", thallo: "uv run thallo" };
    }
    let on_path = Environment::of("python3").map(|it| it.prefix);
    let is_on_path = |it: &Environment| Some(&it.prefix) == on_path.as_ref();
    // An environment that pipx or `uv tool` keeps for this program is no place for pytest or the project's libraries.
    let is_usable = |it: &Environment| is_on_path(it) || shared_environments(dir).any(|venv| venv.prefix == it.prefix);
    let mut install = Vec::new();
    if let Some(found) = environment(dir).filter(|it| it.has_this_version() && is_usable(it)) {
        if !is_on_path(&found) {
            install.push(format!(". {}", quoted(&found.prefix.join("bin/activate"))));
        }
        if !found.has_pytest {
            install.push(if found.has_pip { "pip install pytest" } else { "uv pip install pytest" }.into());
        }
    } else {
        install.push("python3 -m venv .venv && . .venv/bin/activate".into());
        install.push(format!("pip install pytest {}", quoted(Path::new(&requirement(dir)))));
    }
    FirstSteps { install, test: "pytest", thallo: "thallo" }
}

/// The error message that says how to move a project of Thallo 0.1.0 from its copy of the SDK to the package.
pub fn upgrade_steps(dir: &Path) -> String {
    format!(
        "{} names {SDK_DIR}, but the Python SDK is now the package thallo. In that file, remove {SDK_DIR} from each \
         setting and componentize-py from the dependencies, and add \"{}\" to `dependencies`. Then run:\n  \
         rm -rf {} && {}",
        dir.join("pyproject.toml").display(),
        requirement(dir),
        quoted(&dir.join(SDK_DIR)),
        install_command(dir),
    )
}

/// Builds the project in `dir` into the file `output`, which is relative to `dir`.
pub fn build(dir: &Path, plugin_name: &str, output: &Path) -> anyhow::Result<()> {
    let python = match environment(dir) {
        Some(found) if found.has_this_version() => found.python,
        Some(Environment { version: Some(version), prefix, .. }) => {
            return Err(package::version_mismatch(&prefix, &version, &install_command(dir)));
        }
        _ => return Err(Missing { what: "the Python package thallo", install: install_command(dir) }.into()),
    };
    let dir = path::absolute(dir)?;
    let mut command = Command::new(python);
    command.args(["-B", "-P", "-m", "thallo_build", "--name", plugin_name, "--project"]).arg(&dir);
    command.arg("--wit").arg(dir.join(BUILD_DIR).join("wit")).arg("--output").arg(dir.join(output));
    tool::run(command.stdout(std::io::stderr()), &dir.join(BUILD_DIR)).map(drop)
}
