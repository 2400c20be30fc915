//! The processors that the recorder may use, and the caches that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// What a processor shares with others. Each group is named by its lowest processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groups {
    pub core: usize,
    pub last_cache: usize,
    pub package: usize,
}

#[derive(Clone, Debug)]
pub struct Topology {
    /// All processors: the application may run outside the allowed set.
    pub processors: BTreeMap<usize, Groups>,
    pub allowed: Vec<usize>,
}

impl Topology {
    pub fn of_this_machine() -> Self {
        // SAFETY: zeros are an empty set, the kernel fills no more than its size, and it holds these numbers.
        let allowed = unsafe {
            let mut set = std::mem::zeroed();
            if libc::sched_getaffinity(0, size_of_val(&set), &mut set) != 0 {
                // The machine has more processors than a set holds, so the scheduler is left to it.
                return Self { processors: BTreeMap::new(), allowed: Vec::new() };
            }
            (0..libc::CPU_SETSIZE as usize).filter(|&number| libc::CPU_ISSET(number, &set)).collect()
        };
        Self::read(Path::new("/sys/devices/system/cpu"), allowed)
    }

    /// Reads a folder laid out as sysfs. What it lacks is taken as cores of their own under one cache.
    fn read(folder: &Path, allowed: Vec<usize>) -> Self {
        let listed = fs::read_dir(folder).into_iter().flatten().flatten();
        let numbers =
            listed.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("cpu")?.parse().ok());
        let groups = |number: usize| {
            let first = |file: &str| -> Option<usize> {
                let list = fs::read_to_string(folder.join(format!("cpu{number}/{file}"))).ok()?;
                list.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
            };
            let caches = (0..).map_while(|index| Some((first(&format!("cache/index{index}/level"))?, index)));
            let last_cache =
                caches.max().and_then(|(_, index)| first(&format!("cache/index{index}/shared_cpu_list")));
            let package = first("topology/core_siblings_list").unwrap_or(0);
            let core = first("topology/thread_siblings_list").unwrap_or(number);
            (number, Groups { core, last_cache: last_cache.unwrap_or(package), package })
        };
        let numbers: BTreeSet<_> = numbers.chain(allowed.iter().copied()).collect();
        Self { processors: numbers.into_iter().map(groups).collect(), allowed }
    }

    pub fn groups(&self, processor: usize) -> Groups {
        self.processors.get(&processor).copied().unwrap_or(Groups {
            core: processor,
            last_cache: 0,
            package: 0,
        })
    }
}

/// Lets a thread run only on these allowed processors, and says whether that worked.
///
/// # Safety
/// The thread must not have been joined.
pub unsafe fn confine(thread: libc::pthread_t, processors: &[usize]) -> bool {
    // SAFETY: zeros are an empty set, the numbers came from such a set, and the caller vouches for the thread.
    unsafe {
        let mut set = std::mem::zeroed();
        processors.iter().for_each(|&processor| libc::CPU_SET(processor, &mut set));
        libc::pthread_setaffinity_np(thread, size_of_val(&set), &set) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sysfs_gives_cores_last_caches_and_packages() {
        let folder = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("topology/thread_siblings_list", "12,76\n"),
            ("topology/core_siblings_list", "4-31,64-95\n"),
            ("cache/index0/level", "1\n"),
            ("cache/index0/shared_cpu_list", "12,76\n"),
            ("cache/index1/level", "3\n"),
            ("cache/index1/shared_cpu_list", "8-15,72-79\n"),
        ] {
            let path = folder.path().join("cpu76").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let topology = Topology::read(folder.path(), vec![3]);
        assert_eq!(topology.groups(76), Groups { core: 12, last_cache: 8, package: 4 });
        assert_eq!(topology.groups(3), Groups { core: 3, last_cache: 0, package: 0 });
    }
}
