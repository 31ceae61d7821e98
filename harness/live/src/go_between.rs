//! The process that the sandbox starts in the place of a program that is a link. It tells the link
//! of that start and does as it is told; what each order means is in
//! [`atmostonce_links::program::message`].

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::thread::{self, JoinHandle};

use atmostonce_links::program::message::{
    self, Channel, Ended, Ending, Greeting, Invocation, Order, Status, Wiring,
};
use atmostonce_sandbox::{Exit, StandIn, StandardStream};

/// As a shell's, for a program that cannot be run.
const CANNOT_RUN: i32 = 126;

/// Call this first in `main`. In a process that was started as a go-between, it never returns.
pub fn serve_if_go_between() {
    let Some(stand_in) = StandIn::take_over() else {
        return;
    };
    let Err(error) = stand_in.and_then(GoBetween::serve);
    let _ = writeln!(io::stderr(), "atmostonce: no word from the link: {error}");
    std::process::exit(CANNOT_RUN);
}

struct GoBetween {
    stand_in: &'static StandIn,
    link: TcpStream,
    to_program: Option<ChildStdin>,
    from_program: Option<ChildStdout>,
    to_caller: Option<JoinHandle<()>>,
}

impl GoBetween {
    fn serve(stand_in: &'static StandIn) -> io::Result<std::convert::Infallible> {
        let dir = std::env::current_dir().unwrap_or_default();
        let greeting = Greeting::Started(Invocation {
            pid: std::process::id(),
            caller: stand_in.caller(),
            arguments: stand_in.arguments(),
            dir: dir.to_string_lossy().into_owned(),
            is_nested: stand_in.is_nested(),
            has_own_input: StandardStream::Input.is_apart_from(std::os::unix::process::parent_id()),
            has_live_input: StandardStream::Input.is_pipe_or_socket(),
        });
        let mut own = GoBetween {
            stand_in,
            link: connect(stand_in, &greeting)?,
            to_program: None,
            from_program: None,
            to_caller: None,
        };
        for line in BufReader::new(own.link.try_clone()?).split(b'\n') {
            match message::decode(&line?).ok_or(io::ErrorKind::InvalidData)? {
                Order::Run(wiring) => own.run(wiring)?,
                Order::Open(channel) => own.open(channel)?,
                Order::End(ending) => own.end(ending),
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    fn run(&mut self, wiring: Wiring) -> io::Result<()> {
        use StandardStream::{Error, Input, Output};
        let (own, pipe) = (Stdio::inherit, Stdio::piped);
        let (streams, handed_over) = match wiring {
            Wiring::Direct => ([own(), own(), own()], &[Input, Output, Error][..]),
            Wiring::Muted => ([own(), pipe(), Stdio::null()], &[Input][..]),
            Wiring::Piped => ([pipe(), pipe(), own()], &[][..]),
        };
        let stand_in = self.stand_in;
        let link = self.link.try_clone()?;
        let mut child = match stand_in.run(streams) {
            Ok(child) => child,
            Err(error) => {
                let _ = writeln!(io::stderr(), "{}: {error}", stand_in.path().display());
                return report(&link, (Exit::Code(CANNOT_RUN), false));
            }
        };
        handed_over.iter().for_each(|stream| stream.release());
        self.to_program = child.stdin.take();
        self.from_program = child.stdout.take();
        spawn(move || {
            let ended = stand_in.wait(child);
            let _ = report(&link, ended.unwrap_or((Exit::Code(CANNOT_RUN), false)));
        })
        .map(drop)
    }

    /// That of a program which could not be started closes at once.
    fn open(&mut self, channel: Channel) -> io::Result<()> {
        let pid = std::process::id();
        let link = connect(self.stand_in, &Greeting::Channel { pid, channel })?;
        match channel {
            Channel::FromCaller => drop(spawn(|| copy(StandardStream::Input, link))?),
            Channel::ToCaller => {
                self.to_caller = Some(spawn(|| {
                    copy(link, StandardStream::Output);
                    StandardStream::Output.release();
                })?);
            }
            Channel::FromProgram => {
                if let Some(output) = self.from_program.take() {
                    spawn(|| copy(output, link))?;
                }
            }
            Channel::ToProgram => {
                if let Some(input) = self.to_program.take() {
                    spawn(|| copy(link, input))?;
                }
            }
        }
        Ok(())
    }

    fn end(&mut self, ending: Ending) -> ! {
        let _ = self.to_caller.take().map(JoinHandle::join);
        copy(ending.stdout.as_bytes(), StandardStream::Output);
        copy(ending.stderr.as_bytes(), StandardStream::Error);
        self.stand_in.exit(match ending.status {
            Status::Code(code) => Exit::Code(code),
            Status::Signal(signal) => Exit::Signal(signal),
        })
    }
}

fn connect(stand_in: &StandIn, greeting: &Greeting) -> io::Result<TcpStream> {
    let mut link = TcpStream::connect((Ipv4Addr::LOCALHOST, stand_in.port()))?;
    link.set_nodelay(true)?;
    link.write_all(&message::encode(greeting))?;
    Ok(link)
}

fn report(mut link: &TcpStream, (exit, was_signalled): (Exit, bool)) -> io::Result<()> {
    let status = match exit {
        Exit::Code(code) => Status::Code(code),
        Exit::Signal(signal) => Status::Signal(signal),
    };
    link.write_all(&message::encode(&Ended {
        status,
        was_signalled,
    }))
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(work)
}

/// Ends when either side has closed, and then closes the other.
fn copy(mut from: impl Read, mut to: impl Write) {
    // Given their real types, this would use `splice`, which keeps a pipe locked while it waits.
    // The pipe's reader would then not look asleep.
    let _ = io::copy(&mut from as &mut dyn Read, &mut to as &mut dyn Write);
}
