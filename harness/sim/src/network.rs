//! TCP between the hosts of one trial: turmoil-net's sockets, with seeded latency. No packet is
//! lost or reordered within its connection; faults strike requests, on the links.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil_net::shim::tokio::net::{TcpListener, TcpStream};
use turmoil_net::{EnterGuard, HostId, KernelConfig, Net, Packet, Transport};

/// turmoil-net reopens a closed window only after one very large read, so the window never closes
/// here.
const RECEIVE_BUFFER: usize = usize::MAX / 2;
pub(crate) const FIRST_PORT: u16 = 1000;
const FIRST_ADDRESS: u32 = Ipv4Addr::new(192, 0, 2, 1).to_bits();

/// A place on the network, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Node(pub usize);

impl Node {
    /// Where every link listens.
    pub const LINKS: Node = Node(0);

    /// The address of the scenario's link at this index.
    pub fn of_link(index: usize) -> SocketAddr {
        Node::LINKS.address(FIRST_PORT + index as u16)
    }

    pub fn address(self, port: u16) -> SocketAddr {
        (Ipv4Addr::from_bits(FIRST_ADDRESS + self.0 as u32), port).into()
    }

    pub fn of(address: SocketAddr) -> Option<Node> {
        let IpAddr::V4(ip) = address.ip() else {
            return None;
        };
        Some(Node(ip.to_bits().checked_sub(FIRST_ADDRESS)? as usize))
    }
}

/// A node of one particular network. A socket means something only there.
type Place = (u64, Node);

thread_local! {
    static HERE: Cell<Option<Place>> = const { Cell::new(None) };
    /// A socket may have something to send. Asking turmoil-net costs a pass over every socket.
    static WRITTEN: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Network {
    id: u64,
    net: EnterGuard,
    hosts: Vec<HostId>,
    latency_ms: RangeInclusive<u64>,
    random: fastrand::Rng,
    /// By arrival, then by the order of sending. Each has the time at which it was sent.
    in_flight: BTreeMap<(Duration, u64), (Duration, Packet)>,
    /// The callers to whom a link's close comes as a reset.
    resets: Vec<SocketAddr>,
    sent: u64,
    outgoing: Vec<Packet>,
}

impl Network {
    pub fn new(nodes: usize, latency_ms: RangeInclusive<u64>, seed: u64) -> Network {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let config = KernelConfig::default()
            .mtu(65_535)
            .recv_buf_cap(RECEIVE_BUFFER)
            .retx_threshold(u32::MAX);
        let mut net = Net::with_config(config);
        let hosts = (0..nodes)
            .map(|node| net.add_host(Node(node).address(0).ip()))
            .collect();
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        let random = fastrand::Rng::with_seed(seed);
        Network {
            id,
            net: net.enter(),
            hosts,
            latency_ms,
            random,
            in_flight: BTreeMap::new(),
            resets: vec![],
            sent: 0,
            outgoing: vec![],
        }
    }

    /// Makes the code that runs next run on this node.
    pub fn enter(&self, node: Node) {
        self.net.set_current(self.hosts[node.0]);
        HERE.set(Some((self.id, node)));
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.in_flight.keys().next().map(|(arrival, _)| *arrival)
    }

    pub fn reset_on_close(&mut self, caller: SocketAddr) {
        self.resets.push(caller);
    }

    /// Delivers what is due, and takes in what has been sent.
    pub fn carry(&mut self, now: Duration) {
        while let Some(due) = self.in_flight.first_entry()
            && due.key().0 <= now
        {
            self.net.deliver(due.remove().1);
            WRITTEN.set(true);
        }
        if !WRITTEN.replace(false) {
            return;
        }
        let mut outgoing = std::mem::take(&mut self.outgoing);
        // A handshake or an acknowledgement causes at most one more packet, so this ends.
        loop {
            self.net.egress_all(&mut outgoing);
            if outgoing.is_empty() {
                break;
            }
            for packet in outgoing.drain(..) {
                self.send(packet, now);
            }
        }
        self.outgoing = outgoing;
    }

    fn send(&mut self, mut packet: Packet, now: Duration) {
        let (from, to) = ends(&packet);
        let Transport::Tcp(segment) = &mut packet.payload else {
            return;
        };
        if segment.payload.is_empty() && !segment.flags.fin && !segment.flags.rst {
            return self.net.deliver(packet);
        }
        segment.flags.rst |= segment.flags.fin && self.resets.contains(&to);
        let drawn = now + Duration::from_millis(self.random.u64(self.latency_ms.clone()));
        let mut latest_first = self.in_flight.iter().rev();
        let arrival = match latest_first.find(|(_, (_, other))| ends(other) == (from, to)) {
            // What is sent at one instant arrives at one instant, as a reply and the close behind
            // it must.
            Some(((earlier, _), (sent, _))) if *sent == now => *earlier,
            Some(((earlier, _), _)) => drawn.max(*earlier),
            None => drawn,
        };
        self.sent += 1;
        self.in_flight.insert((arrival, self.sent), (now, packet));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        HERE.set(None);
    }
}

fn ends(packet: &Packet) -> (SocketAddr, SocketAddr) {
    let (from, to) = match &packet.payload {
        Transport::Tcp(segment) => (segment.src_port, segment.dst_port),
        Transport::Udp(datagram) => (datagram.src_port, datagram.dst_port),
    };
    ((packet.src, from).into(), (packet.dst, to).into())
}

/// Whether this thread is in the middle of a trial.
pub(crate) fn is_simulated() -> bool {
    HERE.get().is_some()
}

fn here() -> io::Result<Place> {
    HERE.get().ok_or_else(|| {
        io::Error::other("the simulated network can be used only from a job or a service")
    })
}

/// A socket that is safe to keep, in a test's own state, beyond the host or the trial that opened
/// it.
#[derive(Debug)]
struct Placed<T>(Option<T>, Place);

impl<T> Placed<T> {
    fn get(&mut self) -> io::Result<&mut T> {
        let socket = self.0.as_mut().filter(|_| HERE.get() == Some(self.1));
        let why = "the socket belongs to another host or trial";
        socket.ok_or_else(|| io::Error::new(io::ErrorKind::NotConnected, why))
    }
}

impl<T> Drop for Placed<T> {
    fn drop(&mut self) {
        WRITTEN.set(true);
        if HERE.get() != Some(self.1) {
            // It is only a number, and closing it here would close another host's socket of that
            // number.
            std::mem::forget(self.0.take());
        }
    }
}

/// A simulated TCP connection.
#[derive(Debug)]
pub struct Stream(Placed<TcpStream>);

impl Stream {
    pub(crate) async fn connect(address: SocketAddr) -> io::Result<Stream> {
        // Dropped with this future, it has the close of a connection that was given up sent too.
        let mut placed = Placed(None, here()?);
        WRITTEN.set(true);
        placed.0 = Some(TcpStream::connect(address).await?);
        Ok(Stream(placed))
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(self.0.get()?).poll_read(cx, buf)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        WRITTEN.set(true);
        Pin::new(self.0.get()?).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.0.get()?).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        WRITTEN.set(true);
        Pin::new(self.0.get()?).poll_shutdown(cx)
    }
}

/// Where a service accepts connections. Pass it to `axum::serve`, or call [`accept`](Self::accept)
/// for hyper.
#[derive(Debug)]
pub struct Listener(Placed<TcpListener>, SocketAddr);

impl Listener {
    pub(crate) fn bind(address: SocketAddr) -> io::Result<Listener> {
        let place = here()?;
        let listener = TcpListener::bind(address)
            .now_or_never()
            .ok_or(io::ErrorKind::WouldBlock)??;
        Ok(Listener(Placed(Some(listener), place), address))
    }

    /// The next connection, and the address that it comes from.
    pub async fn accept(&mut self) -> io::Result<(Stream, SocketAddr)> {
        let (stream, peer) = self.0.get()?.accept().await?;
        Ok((Stream(Placed(Some(stream), self.0.1)), peer))
    }
}

impl axum::serve::Listener for Listener {
    type Io = Stream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Stream, SocketAddr) {
        match Listener::accept(self).await {
            Ok(accepted) => accepted,
            Err(error) => panic!("a listener was used outside its service: {error}"),
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.1)
    }
}
