//! The registry with real files.

#[path = "../../../../tests/support/flawed.rs"]
mod flawed;
mod node;
mod probation;
mod versions;

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;
use tokio_util::sync::DropGuard;

use super::change::ChangeKind;
use super::*;
use crate::sandbox::tests::{TEST_TIMEOUT, guest, run, sandbox, succeeded};
use crate::sandbox::{Plugin, digest};

/// A watched folder that does not exist at first.
struct Folder {
    root: TempDir,
    registry: Arc<Registry>,
    changes: broadcast::Receiver<Change>,
    _watching: DropGuard,
}

impl Folder {
    async fn watched() -> Self {
        let root = tempfile::tempdir().unwrap();
        let registry =
            Registry::open(sandbox(), Arc::default(), root.path().join("plugins"), BTreeMap::new()).await.unwrap();
        fs::create_dir(root.path().join("plugins")).unwrap();
        let stop = CancellationToken::new();
        tokio::spawn(registry.clone().watch(stop.clone()));
        Self { root, changes: registry.changes(), registry, _watching: stop.drop_guard() }
    }

    async fn serving(bytes: &[u8]) -> Self {
        let mut folder = Self::watched().await;
        folder.write("p.wasm", bytes);
        assert_eq!(folder.next().await, loaded(bytes));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("plugins").join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    async fn next(&mut self) -> ChangeKind {
        tokio::time::timeout(TEST_TIMEOUT, self.changes.recv()).await.unwrap().unwrap().kind
    }

    /// Waits for a whole scan, and checks that it published nothing but the loading of a marker file.
    async fn assert_quiet(&mut self) {
        let marker = version(fastrand::u32(..));
        self.write("z.wasm", &marker);
        assert_eq!(self.next().await, loaded(&marker));
    }

    fn find(&self, task: &str) -> Option<Arc<Plugin>> {
        Some(self.registry.find(&task.parse().unwrap())?.plugin.clone())
    }
}

fn version(number: u32) -> Vec<u8> {
    wat::parse_str(format!(r#"(module (global i32 (i32.const {number})) (func (export "_start")))"#)).unwrap()
}

fn loaded(bytes: &[u8]) -> ChangeKind {
    ChangeKind::Loaded(digest(bytes))
}

#[tokio::test]
async fn a_plugin_is_added_replaced_and_removed_while_its_holder_keeps_it() {
    let mut folder = Folder::serving(&guest("math")).await;
    let held = folder.find("p.add").unwrap();
    folder.write("p.wasm", &version(2));
    assert_eq!(folder.next().await, loaded(&version(2)));
    assert_eq!(*folder.registry.tasks(), ["p.main".parse().unwrap()].into_iter().collect());

    fs::remove_file(folder.path("p.wasm")).unwrap();
    assert_eq!(folder.next().await, ChangeKind::Removed);
    assert!(folder.find("p.main").is_none() && folder.registry.reports().is_empty());
    assert_eq!(run(&held, "add", r#"{"a": 1, "b": 2}"#).await, succeeded("3"));
}

#[tokio::test]
async fn the_old_version_serves_until_the_new_one_is_whole() {
    let mut folder = Folder::serving(&version(1)).await;
    let math = guest("math");
    folder.write("p.wasm", &math[..math.len() / 2]);
    assert!(matches!(folder.next().await, ChangeKind::Refused(_)));
    folder.assert_quiet().await;
    assert_eq!(folder.find("p.main").unwrap().digest(), digest(&version(1)));
    assert!(folder.registry.reports()[0].error.is_some());

    folder.write("p.wasm", &math);
    assert_eq!(folder.next().await, loaded(&math));
    assert_eq!(folder.registry.reports()[0].error, None);
}

#[tokio::test]
async fn putting_the_serving_version_back_clears_the_error() {
    let mut folder = Folder::serving(&version(1)).await;
    folder.write("p.wasm", b"junk");
    assert!(matches!(folder.next().await, ChangeKind::Refused(_)));
    folder.write("p.wasm", &version(1));
    assert_eq!(folder.next().await, loaded(&version(1)));
    assert_eq!(folder.registry.reports()[0].error, None);
}

#[tokio::test]
async fn each_swap_of_a_kubernetes_volume_loads() {
    let mut folder = Folder::watched().await;
    symlink("..data/p.wasm", folder.path("p.wasm")).unwrap();
    for number in 1..=3 {
        fs::create_dir(folder.path(&format!("..{number}"))).unwrap();
        folder.write(&format!("..{number}/p.wasm"), &version(number));
        symlink(format!("..{number}"), folder.path("..data_tmp")).unwrap();
        fs::rename(folder.path("..data_tmp"), folder.path("..data")).unwrap();
        assert_eq!(folder.next().await, loaded(&version(number)));
    }
}

#[tokio::test]
async fn a_replaced_folder_is_followed() {
    let mut folder = Folder::serving(&version(1)).await;
    let root = folder.root.path().to_owned();
    fs::rename(root.join("plugins"), root.join("old")).unwrap();
    fs::create_dir(root.join("plugins")).unwrap();
    folder.write("p.wasm", &version(2));
    assert_eq!(folder.next().await, loaded(&version(2)));
}

#[tokio::test]
async fn deleting_a_file_to_replace_it_does_not_remove_the_plugin() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("p.wasm");
    fs::write(&file, version(1)).unwrap();
    let registry = Registry::open(sandbox(), Arc::default(), dir.path().into(), BTreeMap::new()).await.unwrap();
    let mut changes = registry.changes();

    fs::remove_file(&file).unwrap();
    registry.loader.lock().await.rescan().await.unwrap();
    fs::write(&file, version(2)).unwrap();
    registry.loader.lock().await.rescan().await.unwrap();
    assert_eq!(changes.try_recv().unwrap().kind, loaded(&version(2)));
}

#[tokio::test]
async fn other_files_are_left_alone() {
    let mut folder = Folder::watched().await;
    for name in [".hidden.wasm", "p.wasm.partial", "notes.txt", "two words.wasm", "p.v2.wasm"] {
        folder.write(name, &version(1));
    }
    fs::create_dir(folder.path("folder.wasm")).unwrap();
    folder.assert_quiet().await;
    assert_eq!(folder.registry.reports().len(), 1);
}

#[tokio::test]
async fn a_file_past_the_limit_is_refused() {
    let mut folder = Folder::watched().await;
    fs::File::create(folder.path("p.wasm")).unwrap().set_len((256 << 20) + 1).unwrap();
    assert!(matches!(folder.next().await, ChangeKind::Refused(error) if error.contains("256.0 MiB")));
    folder.assert_quiet().await;
}
