//! How much memory this process may use.

use std::{fs, path::Path};

use procfs::{FromRead, ProcessCGroups, process::MountInfos};

/// The machine's memory, or the limit of a cgroup that this process is in, whichever is less.
pub fn available_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    let machine_bytes = (u128::from(machine.totalram) * u128::from(machine.mem_unit)) as u64;
    let read = |path| fs::read(path).unwrap_or_default();
    let limit = cgroup_limit(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"));
    limit.unwrap_or(u64::MAX).min(machine_bytes)
}

/// The lowest of the process's own cgroup and of those above it, in version 1 and in version 2.
fn cgroup_limit(groups: &[u8], mounts: &[u8]) -> Option<u64> {
    let groups = ProcessCGroups::from_read(groups).ok()?;
    // The parser takes only UTF-8, and any other mount may have any name.
    let mounts = MountInfos::from_read(String::from_utf8_lossy(mounts).as_bytes()).ok()?;
    let limits = mounts.iter().filter_map(|mount| {
        let (group, files): (_, &[&str]) = match &mount.fs_type[..] {
            // Past `memory.high` the kernel does not kill a process, but all but stops it.
            "cgroup2" => (groups.0.iter().find(|it| it.hierarchy == 0)?, &["memory.max", "memory.high"]),
            "cgroup" if mount.super_options.contains_key("memory") => {
                let group = groups.0.iter().find(|it| it.controllers.iter().any(|name| name == "memory"))?;
                (group, &["memory.limit_in_bytes"])
            }
            _ => return None,
        };
        // A container often has only its own part of the hierarchy mounted.
        let own = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        let paths = own
            .ancestors()
            .flat_map(|folder| files.iter().map(move |file| mount.mount_point.join(folder).join(file)));
        // A file that says `max` sets no limit.
        paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Mounts the part of a hierarchy from `root` on, with these files in it.
    fn limit(groups: &str, root: &str, kind: &str, files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let mounts = format!("40 36 0:36 {root} {} rw,relatime - {kind}\n", folder.path().display());
        cgroup_limit(groups.as_bytes(), mounts.as_bytes())
    }

    #[test]
    fn the_lowest_limit_of_version_2_counts() {
        let limit = |groups, files| limit(groups, "/", "cgroup2 cgroup2 rw", files);
        assert_eq!(limit("0::/\n", &[("memory.max", "500")]), Some(500));
        assert_eq!(limit("0::/\n", &[("memory.max", "max")]), None);
        assert_eq!(limit("0::/\n", &[("memory.max", "500"), ("memory.high", "400")]), Some(400));
        let nested = [("a/b/memory.max", "max"), ("a/memory.max", "300"), ("other/memory.max", "1")];
        assert_eq!(limit("0::/a/b\n", &nested), Some(300));
    }

    #[test]
    fn version_1_is_found_on_a_machine_and_in_a_container() {
        let (groups, memory) = ("5:cpu:/other\n4:memory:/docker/a\n0::/\n", "cgroup cgroup rw,memory");
        let whole =
            [("memory.limit_in_bytes", "9223372036854771712"), ("docker/a/memory.limit_in_bytes", "500")];
        assert_eq!(limit(groups, "/", memory, &whole), Some(500));
        assert_eq!(limit(groups, "/docker/a", memory, &[("memory.limit_in_bytes", "400")]), Some(400));
        assert_eq!(limit(groups, "/", "cgroup cgroup rw,cpu", &whole), None);
    }
}
