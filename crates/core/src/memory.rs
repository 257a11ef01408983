//! What the system tells of memory. Only Linux is asked; elsewhere every answer is `None`.

use std::fs;
use std::path::Path;

/// The most bytes that this process has had in memory at once, on systems that tell, such as Linux.
pub fn peak_memory() -> Option<u64> {
    bytes_in("/proc/self/status".as_ref(), "VmHWM:")
}

/// The bytes that this process has in memory now, without mapped files, which the system can drop.
pub fn held_memory() -> Option<u64> {
    bytes_in("/proc/self/status".as_ref(), "RssAnon:")
}

/// The size of the files that this process has mapped for reading, such as token stores.
pub fn mapped_memory() -> Option<u64> {
    let size = |line: &str| {
        let (start, end) = line.split_once(" r--s ")?.0.split_once('-')?;
        u64::from_str_radix(end, 16).ok()?.checked_sub(u64::from_str_radix(start, 16).ok()?)
    };
    Some(fs::read_to_string("/proc/self/maps").ok()?.lines().filter_map(size).sum())
}

/// The machine's memory without swap, or less if a container or a job scheduler allows less.
pub fn machine_memory() -> Option<u64> {
    memory_under("/".as_ref())
}

/// A text that is equal in processes that have one [`machine_memory`] between them.
pub fn memory_owner() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    read("/proc/sys/kernel/hostname") + &read("/proc/self/cgroup")
}

fn memory_under(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group| fs::read_to_string(root.join(mount).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|it| limit(it)?.trim().parse().ok()).min()
    });
    Some(limits.fold(bytes_in(&root.join("proc/meminfo"), "MemTotal:")?, u64::min))
}

fn bytes_in(table: &Path, key: &str) -> Option<u64> {
    let table = fs::read_to_string(table).ok()?;
    let line = table.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemTotal:  8 kB\n")].iter().chain(files) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        memory_under(root.path())
    }

    #[test]
    fn the_tightest_group_limits_the_memory() {
        assert_eq!(memory_with(&[]), Some(8192));
        let job = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
        ];
        assert_eq!(memory_with(&job), Some(5000));
        assert_eq!(memory_with(&job[..2]), Some(8192));
        // A container sees its own group at the root of the mount.
        let container = [
            ("proc/self/cgroup", "3:cpu:/\n2:memory:/docker/1\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n"),
        ];
        assert_eq!(memory_with(&container), Some(3000));
    }
}
