//! Whether this machine lets the sandbox work, found by trying. `doctor` asks, and so does a run
//! before it relies on the tracer.

use crate::daemon::Daemon;
use crate::launch::Launch;
use crate::message::Exit;

/// Tries tracing on a small command. The error says why it does not work here, and what to do.
pub fn tracing_works() -> Result<(), String> {
    let argv = ["/bin/sh", "-c", "echo"].map(Into::into).into();
    let launch = Launch {
        argv,
        watch: vec!["/proc/self/nothing".into()],
        ..Launch::default()
    };
    let null = std::fs::File::options().write(true).open("/dev/null");
    match null
        .and_then(|null| Daemon::start(&launch, null))
        .map(|daemon| daemon.wait())
    {
        Ok(Ok(Some(Exit::Code(0)))) => Ok(()),
        Ok(Err(why)) => Err(why),
        Ok(Ok(_)) => Err("a traced program cannot write; tracing needs Linux 5.3 or later".into()),
        Err(error) => Err(format!(
            "{error}. In a container, allow it with --cap-add SYS_PTRACE; on a host, \
             kernel.yama.ptrace_scope must be 0 or 1; and atmostonce must not itself be under a \
             debugger or an emulator"
        )),
    }
}
