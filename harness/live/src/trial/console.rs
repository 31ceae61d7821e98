//! The terminal, in the trial that has it: programs' output is shown as it comes, and a debugger
//! outside can reach Node's inspector.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::rc::Rc;

use atmostonce_links::Injector;
use atmostonce_sandbox::{Listener, Run, Terminal, has_inspector};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::spawn_local;

use super::process_run::ProcessRun;

const CHUNK: usize = 16 * 1024;

pub(super) struct Console {
    terminal: Terminal,
    /// The trial's private ports that the user's machine has been given.
    exposed: RefCell<HashSet<u16>>,
}

impl Console {
    pub fn new(terminal: Terminal) -> Rc<Console> {
        Rc::new(Console {
            terminal,
            exposed: RefCell::default(),
        })
    }

    pub fn path(&self) -> PathBuf {
        self.terminal.path().to_owned()
    }

    /// Shows a run's output as it comes, and passes it on.
    pub fn show(
        self: Rc<Self>,
        mut output: impl AsyncRead + Unpin + 'static,
        run: &Rc<ProcessRun>,
        injector: &Rc<Injector>,
    ) -> DuplexStream {
        let run = run.clone();
        let injector = injector.clone();
        let (mut onward, passed) = tokio::io::duplex(CHUNK);
        spawn_local(async move {
            let mut chunk = vec![0; CHUNK];
            while let Ok(length @ 1..) = output.read(&mut chunk).await {
                // Node announces its port, and a debugger may connect at once.
                self.expose_inspector(&run.run, &injector);
                print(&chunk[..length], &injector);
                let _ = onward.write_all(&chunk[..length]).await;
            }
        });
        passed
    }

    /// Lets a debugger outside the trial reach the ports of a run that has Node's inspector on.
    fn expose_inspector(&self, run: &Run, injector: &Injector) {
        let mut listeners = run.listeners();
        listeners.retain(|it| it.address.ip() != Ipv4Addr::LOCALHOST);
        listeners.retain(|it| !self.exposed.borrow().contains(&it.port));
        let is_inspected =
            || (run.processes().iter()).any(|it| has_inspector(it.pid.cast_signed()));
        if listeners.is_empty() || !is_inspected() {
            return;
        }
        for Listener { port, address, .. } in listeners {
            if self.exposed.borrow_mut().insert(port)
                && let Err(error) = forward(port, address)
            {
                let why = format!("atmostonce: no debugger can reach port {port}: {error}\n");
                print(why.as_bytes(), injector);
            }
        }
    }
}

fn print(bytes: &[u8], injector: &Injector) {
    let text = String::from_utf8_lossy(bytes);
    let redactor = injector.redactor();
    redactor.learn_from_output(&text);
    let hidden = redactor.text(&text);
    // A character may be split between two chunks, so the bytes themselves are kept if they can be.
    let shown = if hidden == text {
        bytes
    } else {
        hidden.as_bytes()
    };
    let mut terminal = std::io::stdout();
    let _ = terminal.write_all(shown).and_then(|()| terminal.flush());
}

fn forward(port: u16, to: SocketAddr) -> std::io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let listener = socket.listen(16)?;
    spawn_local(async move {
        while let Ok((mut debugger, _)) = listener.accept().await {
            spawn_local(async move {
                let mut program = TcpStream::connect(to).await?;
                tokio::io::copy_bidirectional(&mut debugger, &mut program).await
            });
        }
    });
    Ok(())
}
