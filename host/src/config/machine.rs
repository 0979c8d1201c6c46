//! How much memory the machine, or the process's cgroup, has.

use std::fs;
use std::path::Path;

/// Stands in for the machine's memory if the system does not tell it.
const ASSUMED_MEMORY: usize = 4 << 30;

/// The machine's memory in bytes, or the limit of the process's cgroup if that is lower.
pub fn memory() -> usize {
    // Only Linux has this file. Without it there is no cgroup, and so no limit.
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = physical_memory().into_iter().chain(cgroup_limit(&cgroups, Path::new("/sys/fs/cgroup")));
    limits.min().unwrap_or(ASSUMED_MEMORY)
}

fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` takes no pointer, and answers -1 for a name that it does not know.
    let [pages, page_size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    usize::try_from(pages).ok()?.checked_mul(page_size.try_into().ok()?).filter(|bytes| *bytes > 0)
}

/// The lowest limit on the groups that `cgroups` lists, and on the groups above them, whose limits bind them too.
///
/// A container often sees its own group at the top of `mount`, and not under the listed path. Going up finds it there.
fn cgroup_limit(cgroups: &str, mount: &Path) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (top, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        // A group with no limit lacks the file, or has the word `max` in it.
        let read = |group: &Path| fs::read_to_string(top.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    cgroups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_cgroup_and_its_parents_counts_in_both_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("system/memory.max", "2000\n"),
            ("system/thallo/memory.max", "max\n"),
            ("user/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
            ("memory/small/memory.limit_in_bytes", "1000\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        for (cgroups, limit) in [
            ("0::/system/thallo\n", Some(2000)),
            ("0::/user\n", None),
            ("5:cpu:/system\n4:memory:/small\n0::/\n", Some(1000)),
            ("4:blkio,memory:/docker/not-mounted\n", Some(3000)),
            ("", None),
        ] {
            assert_eq!(cgroup_limit(cgroups, mount.path()), limit, "{cgroups}");
        }
    }

    #[test]
    fn the_system_tells_the_size_of_its_memory() {
        assert!(physical_memory().unwrap() >= memory());
    }
}
