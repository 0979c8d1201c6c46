//! What no grant may reach: the stores, the configuration, the plugins, and the node's own folders and keys.
//!
//! Paths are compared as the system resolves them, so neither `..`, a link nor a mount hides one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use thallo_core::config::{Location, StoreConfig};
use thallo_core::producer::Spool;

use super::error::{InvalidKey, UsageError};
use super::grant::{Database, Folder};
use super::http::Listen;
use super::plugin::RedisStore;
use super::root::Config;

/// Linux's own limit on the links in one path.
const MAX_LINKS: usize = 40;

struct ProtectedPath {
    /// What an error calls the path, such as "the store".
    what: &'static str,
    /// The path as it is configured.
    path: PathBuf,
    resolved: Resolved,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A grant must not be this path, contain it, or lie inside it.
    Private,
    /// A grant must not be this folder or contain it, but may lie inside it.
    Folder,
    /// A grant may let a plugin read this file, but not change it.
    ReadOnly,
}

impl Config {
    /// Refuses the grants that reach what is protected, and tells each plugin where the stores and the API are.
    pub(super) fn confine_grants(&mut self) -> Result<(), UsageError> {
        let checked = check(self).and_then(|()| refuse_other_stores(self));
        checked.map_err(|InvalidKey(key, why)| UsageError(format!("`{}`: {why}", key.join("."))))?;
        if self.open_store_files.is_empty() {
            self.open_store_files = self.store_files().map(|path| resolve(&path).target).collect();
        }
        let on_redis = |store: &StoreConfig| match store.location() {
            Ok(Location::Redis(servers)) => Some(RedisStore {
                db: servers.db(),
                namespace: store.namespace().into(),
                hosts: servers.hosts().into(),
            }),
            _ => None,
        };
        let stores: Vec<_> = self.stores().filter_map(on_redis).collect();
        let api = match self.http.listen {
            Listen::At(address) | Listen::IfFree(address) => Some(address),
            Listen::Off => None,
        };
        let on_postgres = |store: &StoreConfig| match store.location() {
            Ok(Location::Postgres(database)) => {
                // A store that is reached through a Unix socket may listen on this machine's addresses too.
                let is_local = |host: &str| host.is_empty() || host.starts_with('/');
                let by_tcp =
                    |(host, port): (String, _)| (if is_local(&host) { "localhost".into() } else { host }, port);
                database.config.hosts().into_iter().map(by_tcp).collect()
            }
            _ => Vec::new(),
        };
        let servers: Vec<_> = self.stores().flat_map(on_postgres).collect();
        for plugin in self.plugins.values_mut() {
            (plugin.redis_stores, plugin.postgres_servers, plugin.node_api) = (stores.clone(), servers.clone(), api);
        }
        Ok(())
    }

    /// Refuses a spool that a plugin could reach. The configuration names no spool, so each command that opens one
    /// must call this.
    pub fn check_spool(&self, path: &Path) -> Result<(), UsageError> {
        let spool: Vec<_> =
            sqlite_files(path).map(|path| ProtectedPath::new("the spool", path, Kind::Private)).collect();
        check_against(self, &spool)
            .map_err(|InvalidKey(key, why)| UsageError(format!("--spool: `{}`: {why}", key.join("."))))
    }

    fn store_files(&self) -> impl Iterator<Item = PathBuf> {
        self.stores().filter_map(|store| match store.location() {
            Ok(Location::Sqlite { path, .. }) => Some(path),
            _ => None,
        })
    }

    fn stores(&self) -> impl Iterator<Item = &StoreConfig> {
        std::iter::once(&self.store).chain(self.partitions.values().flat_map(|partition| &partition.store))
    }
}

pub(super) fn check(config: &Config) -> Result<(), InvalidKey> {
    let has_paths = config.plugins.values().any(|plugin| !plugin.dirs.is_empty() || !plugin.sql.is_empty());
    if has_paths { check_against(config, &protected_paths(config)) } else { Ok(()) }
}

fn check_against(config: &Config, protected: &[ProtectedPath]) -> Result<(), InvalidKey> {
    let refuse = |key: &[&str], why| Err(InvalidKey(key.iter().map(|part| (*part).to_owned()).collect(), why));
    for (name, plugin) in &config.plugins {
        for Folder { host, write, .. } in &plugin.dirs {
            if let Some(overlap) = overlap(protected, host, *write) {
                return refuse(&["plugin", name, "dirs"], format!("{overlap}; give the plugin a folder of its own"));
            }
        }
        for (database, address) in &plugin.sql {
            let Database::Sqlite { path, write } = address else { continue };
            if let Some(overlap) = sqlite_files(path).find_map(|path| overlap(protected, &path, *write)) {
                return refuse(
                    &["plugin", name, "sql", database],
                    format!("{overlap}; give the plugin a file of its own"),
                );
            }
        }
    }
    Ok(())
}

/// Refuses an `sql` grant of a spool, or of another project's store. The configuration does not name those, so they are
/// recognised by the file's contents.
fn refuse_other_stores(config: &Config) -> Result<(), InvalidKey> {
    // A file in a folder that a plugin can write to is not checked. The plugin could make it look like a store, and so
    // keep its node from starting.
    let is_in_writable_folder = |path: &Path| {
        let mut folders = config.plugins.values().flat_map(|plugin| &plugin.dirs);
        folders.any(|folder| folder.write && contains(&resolve(&folder.host).target, &resolve(path).target))
    };
    for (name, plugin) in &config.plugins {
        for (database, address) in &plugin.sql {
            if let Database::Sqlite { path, .. } = address
                && !is_in_writable_folder(path)
                && Spool::at(path).exists()
            {
                let why = format!("{path:?} is a Thallo store or spool; give the plugin a file of its own");
                return Err(InvalidKey(["plugin", name, "sql", database].map(String::from).into(), why));
            }
        }
    }
    Ok(())
}

/// Says what a grant of `path` would reach, if anything.
fn overlap(protected: &[ProtectedPath], path: &Path, write: bool) -> Option<String> {
    let granted = resolve(path).target;
    protected.iter().filter(|item| write || item.kind != Kind::ReadOnly).find_map(|item| {
        let Resolved { target, links } = &item.resolved;
        let relation = if is_same_file(&granted, target) {
            "is"
        } else if contains(&granted, target) {
            "holds"
        } else if item.kind == Kind::Private && contains(target, &granted) {
            "is inside"
        } else if write && links.iter().filter_map(|link| link.parent()).any(|folder| contains(&granted, folder)) {
            "holds a link that leads to"
        } else {
            return None;
        };
        Some(format!("{path:?} {relation} {}, {}", item.what, item.path.display()))
    })
}

fn protected_paths(config: &Config) -> Vec<ProtectedPath> {
    let mut all = Vec::new();
    let mut add =
        |what, kind, paths: Vec<PathBuf>| all.extend(paths.into_iter().map(|it| ProtectedPath::new(what, it, kind)));
    for path in config.store_files().chain(config.open_store_files.iter().cloned()) {
        add("the store", Kind::Private, sqlite_files(&path).collect());
    }
    add("the configuration", Kind::Private, config.file.iter().cloned().collect());

    let loader = &config.loader;
    add("the plugin folder", Kind::Folder, vec![loader.dir.clone()]);
    // A plugin's file may be a link to somewhere else.
    add("a plugin", Kind::Private, entries(&loader.dir, |name| name.to_ascii_lowercase().ends_with(".wasm")));
    add("the state folder", Kind::Folder, vec![loader.state_dir.clone()]);
    add("a node's state", Kind::Private, entries(&loader.state_dir, |name| name.starts_with("node-")));
    add("the cache of compiled code", Kind::Private, loader.cache_dir().into_iter().collect());
    add("the node's memory and environment", Kind::Private, vec!["/proc".into()]);
    add("the program", Kind::ReadOnly, std::env::current_exe().into_iter().collect());

    let sources = config.partitions.values().flat_map(|partition| &partition.source);
    for tls in config.stores().flat_map(|store| &store.tls).chain(sources.flat_map(|source| &source.tls)) {
        add("a private key", Kind::Private, tls.key.iter().cloned().collect());
        add("a certificate", Kind::ReadOnly, tls.ca.iter().chain(&tls.cert).cloned().collect());
    }
    add("a private key", Kind::Private, config.key_files.clone());
    let secrets = config.plugins.values().flat_map(|plugin| plugin.secrets.values()).flat_map(|it| &it.value_file);
    add("a secret", Kind::Private, secrets.chain(config.http.secret_files()).cloned().collect());
    add("a certificate", Kind::ReadOnly, config.http.tls.iter().map(|tls| tls.cert.clone()).collect());
    add("a signer's key", Kind::ReadOnly, loader.signers.clone());
    let in_home = |name| std::env::home_dir().map(|home| home.join(name));
    let libpq_files = [in_home(".pgpass"), in_home(".postgresql"), std::env::var_os("PGPASSFILE").map(PathBuf::from)];
    add(
        "PostgreSQL's credentials",
        Kind::Private,
        libpq_files.into_iter().flatten().filter(|it| it.exists()).collect(),
    );
    add("a certificate", Kind::ReadOnly, config.plugins.values().filter_map(|plugin| plugin.ca.clone()).collect());
    all
}

impl ProtectedPath {
    fn new(what: &'static str, path: PathBuf, kind: Kind) -> Self {
        Self { what, resolved: resolve(&path), path, kind }
    }
}

/// An SQLite file, and those that SQLite keeps beside it.
fn sqlite_files(path: &Path) -> impl Iterator<Item = PathBuf> {
    let target = resolve(path).target.into_os_string();
    let companions = ["-wal", "-shm", "-journal"].map(|suffix| {
        let mut name = target.clone();
        name.push(suffix);
        name.into()
    });
    std::iter::once(path.to_owned()).chain(companions)
}

/// The paths in `folder` whose names are wanted. A folder that does not exist yet, or cannot be read, gives none.
fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}

struct Resolved {
    /// Absolute, with no link and no `..` in it.
    target: PathBuf,
    /// Where the links on the way are. Whoever can replace one decides where the path leads.
    links: Vec<PathBuf>,
}

/// Follows the links in `path`. Unlike `canonicalize`, it accepts a path that does not exist yet, and a link to one.
fn resolve(path: &Path) -> Resolved {
    let mut resolved = Resolved { target: std::env::current_dir().unwrap_or_default(), links: Vec::new() };
    resolved.walk(path);
    resolved
}

impl Resolved {
    fn walk(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.target.pop(),
                other => self.target.push(other),
            }
            if self.links.len() < MAX_LINKS
                && let Ok(next) = fs::read_link(&self.target)
            {
                self.links.push(self.target.clone());
                self.target.pop();
                self.walk(&next);
            }
        }
    }
}

fn contains(folder: &Path, path: &Path) -> bool {
    path.ancestors().any(|ancestor| is_same_file(ancestor, folder))
}

/// Whether two paths name the same file. They may do so through a hard link, a bind mount, or another letter case if
/// the file system ignores case.
fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    a == b || identity(a).is_some_and(|found| Some(found) == identity(b))
}
