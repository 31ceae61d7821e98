//! The tracer's half of network capture; the other is [`crate::Network`]. Each address that a
//! program gives is replaced by the one that the harness answers with, and each that it gets back
//! is made to look as it expects. The socket stays the program's own, with its options.
//!
//! Here `Err` is a [`Step`] too: one that ends the handling of a call early.

mod options;
mod outputs;
mod questions;
mod resolver;
mod sockaddr;
mod socket;

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use libc::{c_long, mmsghdr, msghdr};
use nix::errno::Errno;

use self::outputs::Output;
use self::questions::Questions;
use self::resolver::StandIns;
use self::socket::{Beliefs, Binding, Socket, in_family};
use super::call::Call;
use super::filter::When::{self, Always, Equals, NotNull};
use super::handler::{Handler, Leave, Step};
use super::paths;
use super::tracee::Tracee;
use crate::message::{Listener, Order, Outbox};
use crate::routing::{self, Address, Answer, Question, Transport};

/// So many fit in scratch memory with their addresses. `sendmmsg` may send fewer than it is given.
const MOST_MESSAGES: usize = 256;

#[derive(Default)]
pub(super) struct Capture {
    questions: Questions,
    beliefs: Beliefs,
    stand_ins: StandIns,
    awaited: HashMap<Tracee, Awaited>,
    /// Ports that the kernel gave to the trial's own UDP clients, known by what came from them.
    udp_clients: HashSet<u16>,
}

/// What to do if a call succeeds.
enum Awaited {
    Bind(Socket, Binding),
    Listen(Binding),
    /// Copy the counts of bytes sent to the program's own vector, which is here.
    Counts(u64),
    Addresses(Socket, Vec<Output>),
}

impl Handler for Capture {
    fn wanted(&self) -> Vec<(c_long, When)> {
        let mut wanted = vec![
            (libc::SYS_socket, Always),
            (libc::SYS_setsockopt, Equals(2, libc::IPV6_V6ONLY as u32)),
            (libc::SYS_bind, Always),
            (libc::SYS_listen, Always),
            (libc::SYS_connect, Always),
            (libc::SYS_sendto, NotNull(4)),
            (libc::SYS_sendmsg, Always),
            (libc::SYS_sendmmsg, Always),
            (libc::SYS_accept, NotNull(1)),
            (libc::SYS_accept4, NotNull(1)),
            (libc::SYS_getsockname, Always),
            (libc::SYS_getpeername, Always),
            (libc::SYS_recvfrom, NotNull(4)),
            (libc::SYS_recvmsg, Always),
            (libc::SYS_recvmmsg, Always),
            (libc::SYS_openat, Always),
            #[cfg(target_arch = "x86_64")]
            (libc::SYS_open, Always),
        ];
        let ignored = |(_, name)| (libc::SYS_setsockopt, Equals(2, name as u32));
        wanted.extend(options::IGNORED.map(ignored));
        wanted
    }

    fn needs_scratch(&self) -> bool {
        true
    }

    fn enter(&mut self, call: &mut Call, outbox: &mut Outbox) -> Step {
        let (Ok(step) | Err(step)) = match call.number {
            libc::SYS_openat => self.stand_ins.open(call, 1),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => self.stand_ins.open(call, 0),
            libc::SYS_socket => Ok(options::judge_socket(&call.arguments)),
            libc::SYS_setsockopt => self.set_option(call),
            libc::SYS_bind => self.bind(call, outbox),
            libc::SYS_listen => self.listen(call, outbox),
            libc::SYS_connect => self.connect(call, outbox),
            libc::SYS_sendto => self.send_to(call, outbox),
            libc::SYS_sendmsg | libc::SYS_sendmmsg => self.send_messages(call, outbox),
            _ => self.await_addresses(call),
        };
        if !matches!(step, Step::Hold) {
            self.questions.forget(call.tracee);
        }
        step
    }

    fn leave(&mut self, call: &mut Call, outbox: &mut Outbox) -> Leave {
        match self.awaited.remove(&call.tracee) {
            _ if call.result < 0 => {}
            Some(Awaited::Bind(socket, binding)) => self.bound(socket, binding),
            Some(Awaited::Listen(binding)) => return self.listening(call, binding, outbox),
            Some(Awaited::Counts(vector)) => copy_counts(call, vector),
            Some(Awaited::Addresses(socket, outputs)) => self.show(call, socket, &outputs),
            None => {}
        }
        Leave::Continue
    }

    fn obey(&mut self, order: &Order) -> Option<Tracee> {
        let Order::Answer(id, answer) = order else {
            return None;
        };
        self.questions.answer(*id, answer)
    }

    fn ended(&mut self, tracee: Tracee, _: &mut Outbox) {
        self.questions.forget(tracee);
        self.awaited.remove(&tracee);
    }
}

impl Capture {
    fn set_option(&mut self, call: &mut Call) -> Result<Step, Step> {
        let [fd, level, name, value, ..] = call.arguments;
        let option = (level as i32, name as i32);
        if options::IGNORED.contains(&option) {
            return Ok(Step::Return(0));
        }
        if option == (libc::IPPROTO_IPV6, libc::IPV6_V6ONLY) {
            let socket = Socket::behind(call.tracee, fd)?;
            let is_on = call.tracee.read(value, 4)? != [0; 4];
            self.beliefs.of(socket).speaks_ipv6 = is_on && socket.is_ipv6;
            call.replace(3, &[0; 4])?;
        }
        Ok(Step::Continue)
    }

    fn bind(&mut self, call: &mut Call, outbox: &mut Outbox) -> Result<Step, Step> {
        let [fd, place, length, ..] = call.arguments;
        let socket = Socket::behind(call.tracee, fd)?;
        let given = sockaddr::read(call.tracee, place, length as u32)?;
        let address = match (socket.transport, sockaddr::parse(&given)) {
            (None, _) | (Some(Transport::Unix), None) => return Ok(Step::Continue),
            (Some(Transport::Unix), Some(address)) => locate(call.tracee, address)?,
            (Some(_), Some(Address::Inet(given))) if given.is_ipv6() == socket.is_ipv6 => {
                let (binding, real) = self.ask_for_port(call, socket, given, outbox)?;
                replace_address(call, 1, &real)?;
                return Ok(self.after(call, Awaited::Bind(socket, binding)));
            }
            _ => return Err(Errno::EAFNOSUPPORT.into()),
        };
        // The call will fail, and must not make another's socket count as the trial's.
        if matches!(&address, Address::Path(path) if Path::new(path).exists()) {
            return Ok(Step::Continue);
        }
        let question = Question::Bind(Transport::Unix, address);
        if let Answer::Use(real) = self.questions.ask(call.tracee, question, outbox)? {
            replace_address(call, 1, &sockaddr::encode(&real))?;
        }
        Ok(Step::Continue)
    }

    /// Also returns the real address, laid out for this socket.
    fn ask_for_port(
        &mut self,
        call: &Call,
        socket: Socket,
        mut shown: SocketAddr,
        outbox: &mut Outbox,
    ) -> Result<(Binding, Vec<u8>), Step> {
        let mut wanted = shown;
        if self.beliefs.of(socket).speaks_ipv6 {
            wanted.set_ip(Ipv6Addr::LOCALHOST.into());
        }
        let transport = socket.transport.ok_or(Errno::EINVAL)?;
        let question = Question::Bind(transport, Address::Inet(wanted));
        let answer = self.questions.ask(call.tracee, question, outbox)?;
        let Answer::Use(Address::Inet(real)) = answer else {
            return Err(Errno::EADDRNOTAVAIL.into());
        };
        shown.set_port(routing::public_address(real).unwrap_or(real).port());
        let fitted = in_family(real, socket.is_ipv6).ok_or(Errno::EADDRNOTAVAIL)?;
        Ok((
            Binding { shown, real },
            sockaddr::encode(&Address::Inet(fitted)),
        ))
    }

    fn bound(&mut self, socket: Socket, binding: Binding) {
        let belief = self.beliefs.of(socket);
        belief.speaks_ipv6 |= binding.shown.ip() == Ipv6Addr::LOCALHOST;
        belief.bound = Some(binding);
    }

    fn listen(&mut self, call: &mut Call, outbox: &mut Outbox) -> Result<Step, Step> {
        let fd = call.arguments[0];
        let socket = Socket::behind(call.tracee, fd)?;
        if socket.transport != Some(Transport::Tcp) {
            return Ok(Step::Continue);
        }
        if let Some(binding) = self.beliefs.of(socket).bound {
            return Ok(self.after(call, Awaited::Listen(binding)));
        }
        // The kernel would bind it to every interface.
        let any = match socket.is_ipv6 {
            true => IpAddr::from(Ipv6Addr::UNSPECIFIED),
            false => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        };
        let (binding, real) = self.ask_for_port(call, socket, (any, 0).into(), outbox)?;
        let arguments = [fd, call.scratch(&real)?, real.len() as u64, 0, 0, 0];
        self.bound(socket, binding);
        Ok(Step::RunFirst(libc::SYS_bind, arguments))
    }

    fn listening(&mut self, call: &Call, binding: Binding, outbox: &mut Outbox) -> Leave {
        let question = Question::Listens(Listener {
            port: binding.shown.port(),
            address: binding.real,
        });
        if self.questions.ask(call.tracee, question, outbox).is_err() {
            self.awaited.insert(call.tracee, Awaited::Listen(binding));
            return Leave::Hold;
        }
        self.questions.forget(call.tracee);
        Leave::Continue
    }

    fn connect(&mut self, call: &mut Call, outbox: &mut Outbox) -> Result<Step, Step> {
        let [fd, place, length, ..] = call.arguments;
        let socket = Socket::behind(call.tracee, fd)?;
        let given = sockaddr::read(call.tracee, place, length as u32)?;
        let disconnects = sockaddr::family(&given) == Some(libc::AF_UNSPEC);
        if !disconnects {
            let real = self.route(call.tracee, socket, given, outbox)?;
            replace_address(call, 1, &real)?;
        }
        self.beliefs.of(socket).is_connected = !disconnects;
        Ok(Step::Continue)
    }

    fn send_to(&mut self, call: &mut Call, outbox: &mut Outbox) -> Result<Step, Step> {
        let [fd, _, _, flags, place, length] = call.arguments;
        let socket = Socket::behind(call.tracee, fd)?;
        if socket.transport.is_none() {
            let has_sent = std::mem::replace(&mut self.beliefs.of(socket).has_sent, true);
            if !has_sent && resolver::would_rule_out_ipv4(call) {
                return Err(Errno::EPERM.into());
            }
        } else if length as u32 != 0 && heeds_address(socket, flags) {
            let given = sockaddr::read(call.tracee, place, length as u32)?;
            let real = self.route(call.tracee, socket, given, outbox)?;
            replace_address(call, 4, &real)?;
        }
        Ok(Step::Continue)
    }

    fn send_messages(&mut self, call: &mut Call, outbox: &mut Outbox) -> Result<Step, Step> {
        let [fd, vector, third, fourth, ..] = call.arguments;
        let is_vector = call.number == libc::SYS_sendmmsg;
        let (count, size, flags) = match is_vector {
            true => (third as u32 as usize, size_of::<mmsghdr>(), fourth),
            false => (1, size_of::<msghdr>(), third),
        };
        if count > MOST_MESSAGES {
            call.arguments[2] = MOST_MESSAGES as u64;
        }
        let mut headers = call.tracee.read(vector, count.min(MOST_MESSAGES) * size)?;
        if !headers
            .chunks(size)
            .any(|header| sockaddr::name_in(header).is_some())
        {
            return Ok(Step::Continue);
        }
        let socket = Socket::behind(call.tracee, fd)?;
        if !heeds_address(socket, flags) {
            return Ok(Step::Continue);
        }
        // Every answer is had before any scratch memory is used, since the call starts over at
        // each.
        let mut routed = Vec::new();
        for header in headers.chunks_mut(size) {
            if let Some((place, length)) = sockaddr::name_in(header) {
                let given = sockaddr::read(call.tracee, place, length)?;
                routed.push((header, self.route(call.tracee, socket, given, outbox)?));
            }
        }
        for (header, real) in routed {
            sockaddr::set_name(header, call.scratch(&real)?, real.len() as u32);
        }
        call.replace(1, &headers)?;
        Ok(match is_vector {
            true => self.after(call, Awaited::Counts(vector)),
            false => Step::Continue,
        })
    }

    /// The real address to send to, for the one that the program gave.
    fn route(
        &mut self,
        tracee: Tracee,
        socket: Socket,
        given: Vec<u8>,
        outbox: &mut Outbox,
    ) -> Result<Vec<u8>, Step> {
        let Some(transport) = socket.transport else {
            return Ok(given);
        };
        let address = match sockaddr::parse(&given).ok_or(Errno::EINVAL)? {
            address if transport == Transport::Unix => locate(tracee, address)?,
            Address::Inet(to) if socket.is_ipv6 || to.is_ipv4() => Address::Inet(to),
            _ => return Err(Errno::EAFNOSUPPORT.into()),
        };
        let answer = match address {
            Address::Inet(to) if transport == Transport::Udp && self.is_udp_client(to) => {
                Answer::Use(Address::Inet((Ipv4Addr::LOCALHOST, to.port()).into()))
            }
            _ => {
                let question = Question::Reach(transport, address.clone());
                self.questions.ask(tracee, question, outbox)?
            }
        };
        match (answer, address) {
            (Answer::Unchanged, _) => Ok(given),
            (Answer::Fail(error), _) => Err(Errno::from_raw(error).into()),
            (Answer::Use(Address::Inet(real)), Address::Inet(to)) => {
                self.beliefs.of(socket).reaches(to, real);
                let real = in_family(real, to.is_ipv6()).ok_or(Errno::ENETUNREACH)?;
                Ok(sockaddr::encode(&Address::Inet(real)))
            }
            (Answer::Use(real), _) => Ok(sockaddr::encode(&real)),
        }
    }

    fn is_udp_client(&self, address: SocketAddr) -> bool {
        address.ip().to_canonical().is_loopback() && self.udp_clients.contains(&address.port())
    }

    fn await_addresses(&mut self, call: &Call) -> Result<Step, Step> {
        let outputs = Output::all_of(call);
        if outputs.is_empty() {
            return Ok(Step::Continue);
        }
        let socket = Socket::behind(call.tracee, call.arguments[0])?;
        let receives = [libc::SYS_recvfrom, libc::SYS_recvmsg, libc::SYS_recvmmsg];
        Ok(match socket.transport {
            Some(Transport::Tcp) if receives.contains(&call.number) => Step::Continue,
            Some(_) => self.after(call, Awaited::Addresses(socket, outputs)),
            None => Step::Continue,
        })
    }

    fn show(&mut self, call: &Call, socket: Socket, outputs: &[Output]) {
        if matches!(call.number, libc::SYS_accept | libc::SYS_accept4)
            && self.beliefs.of(socket).speaks_ipv6
            && let Ok(accepted) = Socket::behind(call.tracee, call.result as u64)
        {
            self.beliefs.of(accepted).speaks_ipv6 = true;
        }
        let written = match call.number {
            libc::SYS_recvmmsg => call.result as usize,
            _ => 1,
        };
        for output in outputs.iter().take(written) {
            output.rewrite(call.tracee, |real| match real {
                Address::Inet(real) => {
                    let shown = self.shown(call, socket, real);
                    in_family(shown, socket.is_ipv6).map(Address::Inet)
                }
                Address::Abstract(real) => {
                    Some(Address::Abstract(routing::public_name(&real)?.to_vec()))
                }
                Address::Path(_) => None,
            });
        }
    }

    fn shown(&mut self, call: &Call, socket: Socket, mut real: SocketAddr) -> SocketAddr {
        real = SocketAddr::new(real.ip().to_canonical(), real.port());
        let belief = self.beliefs.of(socket);
        if call.number == libc::SYS_getsockname {
            return belief.own_address(real);
        }
        belief.given_for(real).unwrap_or_else(|| {
            if socket.transport == Some(Transport::Udp)
                && real.ip() == Ipv4Addr::LOCALHOST
                && call.number != libc::SYS_getpeername
            {
                self.udp_clients.insert(real.port());
            }
            belief.local_address(real)
        })
    }

    fn after(&mut self, call: &Call, awaited: Awaited) -> Step {
        self.awaited.insert(call.tracee, awaited);
        Step::AwaitResult
    }
}

/// TCP ignores the address of what is sent, unless that opens the connection.
fn heeds_address(socket: Socket, flags: u64) -> bool {
    socket.transport != Some(Transport::Tcp) || flags as i32 & libc::MSG_FASTOPEN != 0
}

/// The address of a Unix socket, as the harness knows it.
fn locate(tracee: Tracee, address: Address) -> Result<Address, Step> {
    match address {
        Address::Inet(_) => Err(Errno::EINVAL.into()),
        Address::Abstract(_) => Ok(address),
        Address::Path(path) => {
            let path = paths::reach(tracee, libc::AT_FDCWD, path.as_ref());
            Ok(Address::Path(routing::resolve_existing(&path).into()))
        }
    }
}

/// For an argument that is followed by its length.
fn replace_address(call: &mut Call, argument: usize, address: &[u8]) -> nix::Result<()> {
    call.arguments[argument + 1] = address.len() as u64;
    call.replace(argument, address)
}

fn copy_counts(call: &Call, vector: u64) {
    for index in 0..call.result as usize {
        let offset = (index * size_of::<mmsghdr>() + sockaddr::COUNT_AT) as u64;
        if let Ok(count) = call.tracee.read(call.arguments[1] + offset, 4) {
            let _ = call.tracee.write(vector + offset, &count);
        }
    }
}
