//! Whether the machine has the memory for one more server.

use std::fs::read_to_string;

/// Several times what a MySQL server takes with its data, so that the programs keep their share.
const ROOM_NEEDED: u64 = 1 << 30;

pub(crate) fn has_room_for_a_server() -> bool {
    let free = [on_the_machine(), in_the_container()];
    free.into_iter().flatten().all(|free| free >= ROOM_NEEDED)
}

fn on_the_machine() -> Option<u64> {
    Some(field(&read_to_string("/proc/meminfo").ok()?, "MemAvailable:")? << 10)
}

/// `None` if there is no limit. Cached files count as used, though the kernel can drop them.
fn in_the_container() -> Option<u64> {
    let read = |name| read_to_string(format!("/sys/fs/cgroup/memory.{name}")).ok();
    let limit: u64 = read("max")?.trim().parse().ok()?;
    let usage = read("stat")?;
    Some(limit.saturating_sub(field(&usage, "anon ")? + field(&usage, "shmem ")?))
}

fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_ascii_whitespace().next()?.parse().ok()
}
