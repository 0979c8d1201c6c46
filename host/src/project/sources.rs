//! Tells a project's sources from the files that builds, tests, editors and a node write beside them.

use std::path::{self, Path};

const IGNORED_FOLDERS: [&str; 4] = ["node_modules", "__pycache__", "tests", "__tests__"];
/// These are ignored only at the top of a project. Deeper down, a folder of such a name may be a module.
const IGNORED_TOP_FOLDERS: [&str; 4] = ["target", "test", "coverage", "htmlcov"];
/// Vim writes `4913` to see whether it may create files in a folder.
const IGNORED_NAMES: [&str; 5] = ["thallo.toml", "conftest.py", "tests.py", "nohup.out", "4913"];
const IGNORED_PREFIXES: [&str; 2] = ["thallo.db", "#"];
const EDITOR_SUFFIXES: [&str; 8] = ["~", ".swp", ".swx", ".tmp", ".bak", ".orig", "___jb_tmp___", "___jb_old___"];
/// A running job may write to a log or a database in the project, and each build would then lead to another.
const OUTPUT_SUFFIXES: [&str; 9] =
    [".wasm", ".tsbuildinfo", ".log", ".db", ".sqlite", ".sqlite3", "-wal", "-shm", "-journal"];
const TEST_INFIXES: [&str; 3] = [".test.", ".spec.", "_test.py"];

/// Whether the file or folder at `path` goes into the plugin. Both paths may be relative to the current folder.
pub fn is_source(project: &Path, plugin_name: &str, path: &Path) -> bool {
    let Ok(path) = path::absolute(path) else { return false };
    // A watcher may report paths with their links resolved.
    let roots = [path::absolute(project), project.canonicalize()];
    let Some(inner) = roots.iter().flatten().find_map(|root| path.strip_prefix(root).ok()) else { return false };
    let parts: Vec<_> = inner.iter().map(|part| part.to_string_lossy()).collect();
    let (Some(top), Some(name)) = (parts.first(), parts.last()) else { return false };

    let is_in_ignored_folder = IGNORED_TOP_FOLDERS.contains(&&**top)
        || project.join(&**top).join("pyvenv.cfg").exists()
        || parts
            .iter()
            .any(|part| part.starts_with('.') || part.ends_with(".egg-info") || IGNORED_FOLDERS.contains(&&**part));
    let task_types = [format!("{}_tasks.py", plugin_name.replace('-', "_")), format!("{plugin_name}.tasks.d.ts")];
    let is_ignored_file = IGNORED_NAMES.contains(&&**name)
        || task_types.iter().any(|generated| generated == name)
        || (name.starts_with("test_") && name.ends_with(".py"))
        || IGNORED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || EDITOR_SUFFIXES.iter().chain(&OUTPUT_SUFFIXES).any(|suffix| name.ends_with(suffix))
        || TEST_INFIXES.iter().any(|infix| name.contains(infix));
    !is_in_ignored_folder && !is_ignored_file
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_what_goes_into_a_plugin_is_a_source() {
        let parent = tempfile::tempdir().unwrap();
        // The folders above the project play no part.
        let project = parent.path().join(".hidden/tests/my-shop");
        fs::create_dir_all(project.join("env")).unwrap();
        fs::write(project.join("env/pyvenv.cfg"), "").unwrap();
        let sources = "plugin.py plugin.ts src/lib.rs src/target/mod.rs src/test_data.rs package.json \
                       pyproject.toml templates/mail.txt shop other_tasks.py";
        let others = ".thallo/build/plugin.wasm target/debug/a.d node_modules/a/index.js .venv/bin/python env/a.py \
                      shop/__pycache__/a.pyc .plugin.py.swp plugin.py~ #plugin.py# 4913 plugins/my-shop.wasm \
                      test_plugin.py plugin.test.ts tests/data.json my_shop_tasks.py my-shop.tasks.d.ts \
                      thallo.db thallo.db-wal thallo.toml dev.log app.db-journal ../other/plugin.py .";
        for (names, expected) in [(sources, true), (others, false)] {
            for name in names.split_whitespace() {
                assert_eq!(is_source(&project, "my-shop", &project.join(name)), expected, "{name}");
            }
        }
    }
}
