//! Whether this machine lets the sandbox work, found by trying. `doctor` asks, and so does a run
//! before it relies on the tracer.

use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use crate::daemon::Daemon;
use crate::launch::Launch;
use crate::message::Exit;
use crate::network::{Access, Destination, Host, Network};
use crate::run::Run;
use crate::test_client;
use crate::view::{Layout, View};

const PATIENCE: Duration = Duration::from_secs(30);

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

/// Tries tracing, and then captures a small program that writes a file, listens, looks a name up
/// and connects. The error says why that does not work here.
pub fn sandbox_works() -> Result<(), String> {
    tracing_works()?;
    // The caller may be in a runtime already, where another cannot be started.
    let tried = std::thread::spawn(|| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_all()
            .build()?
            .block_on(capture_test_client())
    });
    let tried = tried
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    tried.map_err(|error| format!("a program cannot be confined: {error}"))
}

async fn capture_test_client() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let network = Network::new()?;
    let port = address.port().to_string();
    let dir = tempfile::TempDir::with_prefix("atmostonce-")?;
    let project = dir.path().join("project");
    std::fs::create_dir(&project)?;
    let layout = Layout {
        private: vec![project.clone()],
        ..Layout::default()
    };
    let view = View::new(&dir.path().join("view"), &layout)?;
    let launch = Launch {
        dir: project.clone(),
        view: Some(view.clone()),
        argv: ["/proc/self/exe", test_client::FLAG, &port]
            .map(Into::into)
            .into(),
        network: Some(network.clone()),
        ..Launch::default()
    };
    let expected = Destination::Tcp {
        host: Host::Name(test_client::HOST.into()),
        port: 443,
    };
    let policy = |to: &Destination| match *to == expected {
        true => Access::Redirect(address),
        false => Access::Refuse,
    };
    let (run, output) = Run::start(&launch).await?;
    let exit = tokio::select! {
        exit = tokio::time::timeout(PATIENCE, run.exited()) => exit?,
        why = run.unreadable_call() => return Err(io::Error::other(why)),
        error = network.serve(|_, to| policy(to)) => return Err(error),
    };
    if exit != Exit::Code(0) {
        let said = io::read_to_string(std::fs::File::from(output.stdout.into_blocking_fd()?))?;
        return Err(io::Error::other(format!("{} ({exit:?})", said.trim())));
    }
    let written = project.join(test_client::FILE);
    if written.exists() || !view.real_path(&written)?.exists() {
        return Err(io::Error::other("a file that it wrote is not in its view"));
    }
    let mut greeting = Vec::new();
    listener.accept()?.0.read_to_end(&mut greeting)?;
    match greeting == test_client::GREETING {
        true => Ok(()),
        false => Err(io::Error::other("what it sent did not arrive")),
    }
}
