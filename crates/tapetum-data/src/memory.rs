//! How much memory this process may have.

use std::fs;
use std::path::Path;

/// A control group's files for its limit and its use, and the names of its file cache in `memory.stat`.
struct Controller {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    cache: [&'static str; 2],
}

const VERSION_1: Controller = Controller {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};

const VERSION_2: Controller = Controller {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
};

/// The bytes of memory that this process holds, plus those that it can still get: the least of what the
/// machine has free with its swap, what its control groups (a container's limit) allow, and its limit on
/// address space. Only Linux tells.
pub fn memory_ceiling() -> Option<u64> {
    ceiling_below(Path::new("/"))
}

fn ceiling_below(root: &Path) -> Option<u64> {
    let [machine, process, limits, groups] = ["meminfo", "self/status", "self/limits", "self/cgroup"]
        .map(|name| read(&root.join("proc").join(name)));
    let kibibytes = |text: &str, name: &str| Some(number_after(text, name)? << 10);
    let free = kibibytes(&machine, "MemAvailable:")? + kibibytes(&machine, "SwapFree:").unwrap_or(0);
    let addresses = number_after(&limits, "Max address space")
        .and_then(|limit| Some(limit.saturating_sub(kibibytes(&process, "VmSize:")?)));
    let in_groups = groups.lines().filter_map(|line| room_in_group(root, line));
    let room = in_groups.chain(addresses).fold(free, u64::min);
    Some(room + kibibytes(&process, "RssAnon:").unwrap_or(0))
}

/// The least room in the group that a line of `/proc/self/cgroup` names, and in those above it.
fn room_in_group(root: &Path, line: &str) -> Option<u64> {
    let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
    let controller = match controllers {
        "" => VERSION_2,
        _ if controllers.split(',').any(|name| name == "memory") => VERSION_1,
        _ => return None,
    };
    let room = |group: &Path| {
        let file = |name: &str| read(&root.join(controller.mount).join(group).join(name));
        let (limit, usage) =
            (number_after(&file(controller.limit), "")?, number_after(&file(controller.usage), "")?);
        // The file cache counts as used, but gives way.
        let statistics = file("memory.stat");
        let cache: u64 = controller.cache.iter().filter_map(|name| number_after(&statistics, name)).sum();
        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    };
    Path::new(group.trim_start_matches('/')).ancestors().filter_map(room).min()
}

/// A file that this system lacks sets no limit.
fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The number in the line that starts with `name`. `None` also for `max` and `unlimited`.
fn number_after(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_decides() {
        let root = tempfile::tempdir().unwrap();
        let ceiling_with = |files: &[(&str, &str)]| {
            for (name, text) in files {
                let path = root.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
            ceiling_below(root.path())
        };
        assert_eq!(ceiling_with(&[]), None);
        let machine = [
            ("proc/meminfo", "MemFree: 1 kB\nMemAvailable:  90 kB\nSwapFree: 9 kB\n"),
            ("proc/self/status", "VmSize:\t 4 kB\nRssAnon:\t 1 kB\n"),
            ("proc/self/limits", "Max address space   unlimited   unlimited   bytes\n"),
        ];
        assert_eq!(ceiling_with(&machine), Some(100 << 10));
        let job_in_a_limited_group = [
            ("proc/self/cgroup", "0::/user/job\n"),
            ("sys/fs/cgroup/user/job/memory.max", "max\n"),
            ("sys/fs/cgroup/user/job/memory.current", "10\n"),
            ("sys/fs/cgroup/user/memory.max", "50000\n"),
            ("sys/fs/cgroup/user/memory.current", "30000\n"),
            ("sys/fs/cgroup/user/memory.stat", "anon 5\ninactive_file 7000\nactive_file 3000\n"),
        ];
        assert_eq!(ceiling_with(&job_in_a_limited_group), Some(30_000 + 1024));
        let container_that_sees_only_its_own = [
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/1f\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "20000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "5000\n"),
        ];
        assert_eq!(ceiling_with(&container_that_sees_only_its_own), Some(15_000 + 1024));
        assert_eq!(
            ceiling_with(&[("proc/self/limits", "Max address space  8192  9000  bytes\n")]),
            Some(5 << 10)
        );
    }
}
