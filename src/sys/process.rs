//! This process: the memory that it may use and has used, its threads, and random IDs.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::LazyLock;

/// A random number that differs even in a forked process. It is never 0 or `u64::MAX`.
pub fn random_id() -> u64 {
    let unique = (std::process::id(), std::time::SystemTime::now());
    RandomState::new().hash_one(unique).clamp(1, u64::MAX - 1)
}

/// The machine's memory or, if that is less, the limit of this process's container.
///
/// The `sysinfo` crate would raise the process's limit on open files while finding this out.
pub fn machine_memory() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        // SAFETY: `sysconf` takes no pointers and changes nothing.
        let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
        let physical = (pages as u64).saturating_mul(rustix::param::page_size() as u64);
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        cgroup_limit(&groups, Path::new("/sys/fs/cgroup"))
            .map_or(physical, |limit| limit.min(physical))
    });
    *BYTES
}

/// The lowest memory limit of the cgroups (version 1 or 2) in `groups`, and of their parents.
fn cgroup_limit(groups: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (root, file, group) = match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => (root.into(), "memory.max", group),
            ("memory", group) => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => return None,
        };
        let read = |group| {
            let text = std::fs::read_to_string(root.join(group).join(file)).ok()?;
            text.trim().parse().ok()
        };
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

/// The most memory that has been resident in this process, or 0 if the system does not say.
#[cfg(target_os = "linux")]
pub fn peak_resident_bytes() -> u64 {
    // `getrusage` would include what the parent process held when it forked.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kib = value.and_then(|kib| kib.trim().parse::<u64>().ok());
    kib.unwrap_or(0) << 10
}

/// The most memory that has been resident in this process.
#[cfg(not(target_os = "linux"))]
pub fn peak_resident_bytes() -> u64 {
    // SAFETY: `rusage` is plain integers, and the call writes nothing else.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_maxrss as u64) << if cfg!(target_vendor = "apple") { 0 } else { 10 }
}

/// Builds threads whose stacks are too small to be backed by a huge page.
pub fn thread_builder() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(1 << 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_group_limits_its_children() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("pod/app")).unwrap();
        std::fs::write(root.path().join("pod/app/memory.max"), "max\n").unwrap();
        assert_eq!(cgroup_limit("0::/pod/app\n", root.path()), None);
        std::fs::write(root.path().join("pod/memory.max"), "5000\n").unwrap();
        assert_eq!(
            cgroup_limit("1:cpu:/other\n0::/pod/app\n", root.path()),
            Some(5000)
        );
    }
}
