//! Puts a worker in a PID namespace with a `/proc` of its own.
//!
//! ```text
//! outer ──▶ init ──▶ inner worker ──▶ shell
//!           └──── the namespace ──────────┘
//! ```
//!
//! All three are `program worker SPOOL`, and the death of any one ends the others. When `init`
//! ends, the kernel kills every other process in the namespace, and only then lets `init` become a
//! zombie. That is the proof that a dead worker's descendants are gone. A command also sees no
//! process outside, and so none of their variables or arguments.

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, unshare};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Signal, getegid, geteuid, getpid, set_parent_process_death_signal};
use rustix::thread::{
    CapabilitySet, capabilities, configure_capability_in_ambient_set, set_capabilities,
};
use serde::{Deserialize, Serialize};

use super::spool::Spool;
use super::worker_command;

/// The variable that tells a worker which of the three it is. Without it there is no namespace.
pub(super) const ROLE: &str = "BROKER_WORKER_ROLE";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const END_TIME: Duration = Duration::from_secs(10);
const END_PAUSE: Duration = Duration::from_millis(2);

#[derive(Serialize, Deserialize)]
pub(super) enum Role {
    Outer { probe: bool },
    Init(Handover),
    Inner { outer: u32 },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Handover {
    /// Whether this only finds out that a namespace can be made.
    pub probe: bool,
    outer: u32,
    outer_namespace: String,
    has_user_namespace: bool,
}

/// Names an `init` for as long as the machine runs. Its id alone could be given to another process.
#[derive(Serialize, Deserialize)]
struct Init {
    boot: String,
    /// The PID namespace in which it has this id.
    seen_from: String,
    pid: String,
    start_time: String,
}

impl Role {
    pub fn of_this_process() -> io::Result<Option<Self>> {
        let role = std::env::var_os(ROLE);
        Ok(role
            .map(|role| serde_json::from_slice(role.as_encoded_bytes()))
            .transpose()?)
    }

    pub fn give_to(&self, command: &mut Command) -> io::Result<()> {
        command.env(ROLE, serde_json::to_string(self)?);
        Ok(())
    }

    /// The next of the three, with this process's variables and streams.
    fn next(&self, spool: &Spool) -> io::Result<Command> {
        let mut command = worker_command(&std::env::current_exe()?, &spool.folder);
        self.give_to(&mut command)?;
        Ok(command)
    }
}

/// Why this process cannot give its workers a namespace, if it cannot.
pub(super) fn probe(program: &Path, spools: &Path) -> Result<(), String> {
    let mut probe = worker_command(program, spools);
    let given = Role::Outer { probe: true }.give_to(probe.env_clear().stdin(Stdio::null()));
    let output = given
        .and_then(|()| probe.output())
        .map_err(|error| error.to_string())?;
    let errors = String::from_utf8_lossy(&output.stderr);
    match errors.lines().next() {
        _ if output.status.success() => Ok(()),
        Some(why) => Err(why.trim_start_matches("broker: unavailable: ").to_owned()),
        None => Err(output.status.to_string()),
    }
}

/// In the outer process: makes the namespace, and returns the command that becomes its `init`.
pub(super) fn create(spool: &Spool, probe: bool) -> io::Result<Command> {
    let outer_namespace = own_namespace()?;
    let has_user_namespace = unshare(CloneFlags::CLONE_NEWPID).is_err();
    if has_user_namespace {
        create_as_user()?;
    }
    Role::Init(Handover {
        probe,
        outer: std::process::id(),
        outer_namespace,
        has_user_namespace,
    })
    .next(spool)
}

/// A process without privileges needs a user namespace too. It keeps its own ids there.
fn create_as_user() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // `init` needs this to mount, and would lose it as it starts.
    set_inheritable(CapabilitySet::SYS_ADMIN)?;
    Ok(configure_capability_in_ambient_set(
        CapabilitySet::SYS_ADMIN,
        true,
    )?)
}

/// What leaves the inheritable set leaves the ambient set too.
fn set_inheritable(inheritable: CapabilitySet) -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.inheritable = inheritable;
    Ok(set_capabilities(None, sets)?)
}

/// In `init`: records the proof, mounts `/proc`, and returns the inner worker's command unless this
/// is a probe.
pub(super) fn set_up(spool: &Spool, handover: Handover) -> io::Result<Option<Command>> {
    if !getpid().is_init() {
        return Err(io::Error::other(format!("{ROLE} is for the broker to set")));
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // Until the mount, `/proc` gives the id that this process has outside.
    let Some(Stat {
        pid, start_time, ..
    }) = Stat::read("self")?
    else {
        return Err(io::Error::other("/proc does not show this process"));
    };
    let init = Init {
        boot: fs::read_to_string(BOOT_ID)?,
        seen_from: handover.outer_namespace,
        pid,
        start_time,
    };
    unshare(CloneFlags::CLONE_NEWNS)?;
    // Mounts from outside still come in, and none goes out.
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    mount(
        "proc",
        "/proc",
        "proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?;
    if handover.has_user_namespace {
        set_inheritable(CapabilitySet::empty())?;
    }
    if handover.probe {
        return Ok(None);
    }
    spool.save_durably("namespace", &init)?;
    Role::Inner {
        outer: handover.outer,
    }
    .next(spool)
    .map(Some)
}

/// Whether the command had a namespace, and that is proved to have ended.
pub(super) fn has_ended(spool: &Spool) -> io::Result<bool> {
    let Some(init) = spool.load::<Init>("namespace")? else {
        return Ok(false);
    };
    if init.boot != fs::read_to_string(BOOT_ID)? {
        return Ok(true);
    }
    if init.seen_from != own_namespace()? {
        return Ok(false);
    }
    let began = Instant::now();
    while began.elapsed() < END_TIME {
        match Stat::read(&init.pid)? {
            Some(found) if found.start_time == init.start_time && found.state != "Z" => {
                std::thread::sleep(END_PAUSE)
            }
            _ => return Ok(true),
        }
    }
    Ok(false)
}

fn own_namespace() -> io::Result<String> {
    Ok(fs::read_link("/proc/self/ns/pid")?.display().to_string())
}

struct Stat {
    pid: String,
    state: String,
    start_time: String,
}

impl Stat {
    /// `None` only if there is no such process. Any other failure proves nothing.
    fn read(process: &str) -> io::Result<Option<Self>> {
        let bytes = match fs::read(format!("/proc/{process}/stat")) {
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::NOENT | Errno::SRCH)
                ) =>
            {
                return Ok(None);
            }
            read => read?,
        };
        let stat = Self::parse(&String::from_utf8_lossy(&bytes));
        stat.map(Some)
            .ok_or_else(|| io::Error::other(format!("cannot understand /proc/{process}/stat")))
    }

    fn parse(text: &str) -> Option<Self> {
        let pid = text.split_once(' ')?.0.to_owned();
        // The program's name, in brackets, may hold anything.
        let mut fields = text.rsplit_once(')')?.1.split_whitespace();
        Some(Self {
            pid,
            state: fields.next()?.to_owned(),
            start_time: fields.nth(18)?.to_owned(),
        })
    }
}
