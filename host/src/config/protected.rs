//! What no grant may reach: the stores, the configuration, the plugins, and the node's own folders and keys.
//!
//! Paths are compared as the system resolves them, so neither `..`, a link nor a mount hides one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use thallo_core::config::{Location, StoreConfig};
use thallo_core::producer::Spool;

use super::check::Broken;
use super::{Config, Database, Folder, Listen, Mistake};

/// Linux's own limit on the links in one path.
const MOST_LINKS: usize = 40;

/// A store on Redis, as the `redis` and `tcp` grants need to know it.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisStore {
    pub db: i64,
    pub namespace: String,
    /// The server, or the Sentinels or Cluster nodes, that its URL names.
    pub hosts: Vec<(String, u16)>,
}

struct Protected {
    /// As in "the store".
    what: &'static str,
    /// As it is configured.
    path: PathBuf,
    resolved: Resolved,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// No grant holds it, is it, or lies in it.
    Private,
    /// A folder that may hold other things too, which can be granted.
    Folder,
    /// A plugin may read it, and must not change it.
    Trusted,
}

impl Config {
    /// Refuses the grants that reach what is protected, and tells each plugin where the stores and the API are.
    /// Whatever runs plugins calls it, once the flags are applied.
    pub fn confine_grants(&mut self) -> Result<(), Mistake> {
        let checked = check(self).and_then(|()| refuse_other_stores(self));
        checked.map_err(|Broken(key, why)| Mistake(format!("`{}`: {why}", key.join("."))))?;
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
        self.plugins.values_mut().for_each(|plugin| (plugin.redis_stores, plugin.node_api) = (stores.clone(), api));
        Ok(())
    }

    /// Refuses a spool that a plugin could reach. The file names no spool, so only the command that opens one can tell.
    pub fn check_spool(&self, path: &Path) -> Result<(), Mistake> {
        let spool: Vec<_> =
            with_companions(path).map(|path| Protected::new("the spool", path, Kind::Private)).collect();
        check_against(self, &spool).map_err(|Broken(key, why)| Mistake(format!("--spool: `{}`: {why}", key.join("."))))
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

pub(super) fn check(config: &Config) -> Result<(), Broken> {
    let has_paths = config.plugins.values().any(|plugin| !plugin.dirs.is_empty() || !plugin.sql.is_empty());
    if has_paths { check_against(config, &protected(config)) } else { Ok(()) }
}

fn check_against(config: &Config, protected: &[Protected]) -> Result<(), Broken> {
    let refuse = |key: &[&str], why| Err(Broken(key.iter().map(|part| (*part).to_owned()).collect(), why));
    for (name, plugin) in &config.plugins {
        for Folder { host, write, .. } in &plugin.dirs {
            if let Some(reach) = reach(protected, host, *write) {
                return refuse(&["plugin", name, "dirs"], format!("{reach}; give the plugin a folder of its own"));
            }
        }
        for (database, address) in &plugin.sql {
            let Database::Sqlite { path, write } = address else { continue };
            if let Some(reach) = with_companions(path).find_map(|path| reach(protected, &path, *write)) {
                return refuse(
                    &["plugin", name, "sql", database],
                    format!("{reach}; give the plugin a file of its own"),
                );
            }
        }
    }
    Ok(())
}

/// A spool, or another project's store, is known only by what it holds.
fn refuse_other_stores(config: &Config) -> Result<(), Broken> {
    // A plugin can put any bytes there, and must not be able to keep its node from starting.
    let is_in_writable_folder = |path: &Path| {
        let mut folders = config.plugins.values().flat_map(|plugin| &plugin.dirs);
        folders.any(|folder| folder.write && holds(&resolve(&folder.host).target, &resolve(path).target))
    };
    for (name, plugin) in &config.plugins {
        for (database, address) in &plugin.sql {
            if let Database::Sqlite { path, .. } = address
                && !is_in_writable_folder(path)
                && Spool::at(path).exists()
            {
                let why = format!("{path:?} is a Thallo store or spool; give the plugin a file of its own");
                return Err(Broken(["plugin", name, "sql", database].map(String::from).into(), why));
            }
        }
    }
    Ok(())
}

/// Says what a grant of `path` would reach, if anything.
fn reach(protected: &[Protected], path: &Path, write: bool) -> Option<String> {
    let granted = resolve(path).target;
    protected.iter().filter(|item| write || item.kind != Kind::Trusted).find_map(|item| {
        let Resolved { target, links } = &item.resolved;
        let relation = if is_same(&granted, target) {
            "is"
        } else if holds(&granted, target) {
            "holds"
        } else if item.kind == Kind::Private && holds(target, &granted) {
            "is inside"
        } else if write && links.iter().filter_map(|link| link.parent()).any(|folder| holds(&granted, folder)) {
            "holds a link that leads to"
        } else {
            return None;
        };
        Some(format!("{path:?} {relation} {}, {}", item.what, item.path.display()))
    })
}

fn protected(config: &Config) -> Vec<Protected> {
    let mut all = Vec::new();
    let mut add =
        |what, kind, paths: Vec<PathBuf>| all.extend(paths.into_iter().map(|it| Protected::new(what, it, kind)));
    for path in config.store_files().chain(config.open_store_files.iter().cloned()) {
        add("the store", Kind::Private, with_companions(&path).collect());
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
    add("the program", Kind::Trusted, std::env::current_exe().into_iter().collect());

    let sources = config.partitions.values().flat_map(|partition| &partition.source);
    for tls in config.stores().flat_map(|store| &store.tls).chain(sources.flat_map(|source| &source.tls)) {
        add("a private key", Kind::Private, tls.key.iter().cloned().collect());
        add("a certificate", Kind::Trusted, tls.ca.iter().chain(&tls.cert).cloned().collect());
    }
    add("a private key", Kind::Private, config.key_files.clone());
    let in_home = |name| std::env::home_dir().map(|home| home.join(name));
    let libpq_files = [in_home(".pgpass"), in_home(".postgresql"), std::env::var_os("PGPASSFILE").map(PathBuf::from)];
    add(
        "PostgreSQL's credentials",
        Kind::Private,
        libpq_files.into_iter().flatten().filter(|it| it.exists()).collect(),
    );
    add("a certificate", Kind::Trusted, config.plugins.values().filter_map(|plugin| plugin.ca.clone()).collect());
    all
}

impl Protected {
    fn new(what: &'static str, path: PathBuf, kind: Kind) -> Self {
        Self { what, resolved: resolve(&path), path, kind }
    }
}

/// An SQLite file, and those that SQLite keeps beside it.
fn with_companions(path: &Path) -> impl Iterator<Item = PathBuf> {
    let target = resolve(path).target.into_os_string();
    let companions = ["-wal", "-shm", "-journal"].map(|suffix| {
        let mut name = target.clone();
        name.push(suffix);
        name.into()
    });
    std::iter::once(path.to_owned()).chain(companions)
}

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

/// Unlike `canonicalize`, it takes a path that does not exist yet, and a link to one.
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
            if self.links.len() < MOST_LINKS
                && let Ok(next) = fs::read_link(&self.target)
            {
                self.links.push(self.target.clone());
                self.target.pop();
                self.walk(&next);
            }
        }
    }
}

fn holds(folder: &Path, path: &Path) -> bool {
    path.ancestors().any(|ancestor| is_same(ancestor, folder))
}

/// Also through a hard link, a bind mount, or another letter case where the file system ignores it.
fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    a == b || identity(a).is_some_and(|found| Some(found) == identity(b))
}
