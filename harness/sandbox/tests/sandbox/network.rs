//! Network capture. Each test runs again in a network namespace of its own, where every address
//! leads to loopback. So what got out would reach the test's listeners, and nothing else.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use atmostonce_sandbox::{
    Access, Clock, ConflictKind, Destination, Exit, Host, Launch, Layout, Network, Output, Run,
    Signal, Skip, SleepSampler, View, sandbox_works,
};
use libtest_mimic::Trial;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::{block_on, eventually, line, python, rest, sh};

const INSIDE: &str = "IN_OWN_NAMESPACE";
const ROUTES: &str = "set -e; PATH=$PATH:/usr/sbin:/sbin; ip link set lo up
    ip route add local 0.0.0.0/0 dev lo; ip -6 route add local ::/0 dev lo";

macro_rules! isolated {
    ($($user:ident $test:ident),* $(,)?) => {
        pub fn tests() -> Vec<Trial> {
            vec![$(Trial::test(concat!("network::", stringify!($test)), || {
                match std::env::var_os(INSIDE) {
                    Some(_) => block_on($test()),
                    None => run_in_namespace(stringify!($test), User::$user),
                }
                Ok(())
            })),*]
        }
    };
}

isolated![
    Root without_capture_every_way_leads_out,
    Root no_way_leads_out,
    Nobody no_way_leads_out_for_nobody,
    Root no_way_leads_out_where_only_ptrace_reaches_memory,
    Nobody no_way_leads_out_of_a_view_and_its_sockets_are_the_trials,
    Nobody the_sandbox_works_here,
    Root other_kinds_of_socket_are_refused,
    Root a_look_up_stays_inside_and_names_the_connection,
    Root node_and_java_connect_by_name,
    Root a_vector_of_messages_is_redirected_and_left_as_it_was,
    Nobody ports_are_private_and_behave_as_usual,
    Root addresses_look_right_where_there_is_no_ipv6_loopback,
    Root a_trials_own_datagrams_and_unix_sockets_work,
    Root runs_share_their_trials_ports_and_no_others,
    Root a_port_is_known_before_its_program_can_announce_it,
    Root an_allowed_or_passed_through_port_is_the_real_one,
    Root a_thread_that_awaits_an_answer_is_not_asleep_and_takes_sigterm,
    Root time_is_skipped_after_a_redirected_connection,
    Nobody a_program_that_turns_off_core_dumps_is_still_captured,
    Nobody what_tracing_rules_out_is_reported,
    Root a_program_in_namespaces_of_its_own_is_captured,
];

enum User {
    Root,
    Nobody,
}

fn run_in_namespace(test: &str, user: User) {
    let is_root = nix::unistd::geteuid().is_root();
    let become_user = match user {
        User::Root => "",
        User::Nobody if is_root => {
            "setpriv --reuid 65534 --regid 65534 --clear-groups env PATH=/usr/bin:/bin TMPDIR=/tmp"
        }
        User::Nobody => "setpriv --inh-caps -all --ambient-caps -all",
    };
    // By its descriptor, since another user may not be let into its folder.
    let again = format!("/proc/self/fd/3 --exact network::{test} 3< \"$0\"");
    let script = format!("{ROUTES}; exec {become_user} {again}");
    let mut command = Command::new("unshare");
    if !is_root {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "sh", "-c", &script]);
    command.arg(std::env::current_exe().unwrap());
    let output = command.env(INSIDE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}

/// Listeners of each kind, which keep what they are sent.
struct Servers {
    tcp: TcpListener,
    udp: UdpSocket,
    unix: [UnixListener; 2],
    dir: TempDir,
}

impl Servers {
    fn new(address: &str, name: &str) -> Servers {
        let dir = tempfile::tempdir().unwrap();
        let name = SocketAddr::from_abstract_name(name).unwrap();
        let by_path = UnixListener::bind(dir.path().join("socket")).unwrap();
        let servers = Servers {
            tcp: TcpListener::bind(address).unwrap(),
            udp: UdpSocket::bind(address).unwrap(),
            unix: [by_path, UnixListener::bind_addr(&name).unwrap()],
            dir,
        };
        servers.tcp.set_nonblocking(true).unwrap();
        servers.udp.set_nonblocking(true).unwrap();
        for listener in &servers.unix {
            listener.set_nonblocking(true).unwrap();
        }
        servers
    }

    fn received(&self) -> String {
        let text = |stream: &mut dyn Read| io::read_to_string(stream).unwrap();
        let tcp = self.tcp.incoming().map_while(Result::ok);
        let mut all: BTreeSet<String> = tcp.map(|mut stream| text(&mut stream)).collect();
        for listener in &self.unix {
            let streams = listener.incoming().map_while(Result::ok);
            all.extend(streams.map(|mut stream| text(&mut stream)));
        }
        let mut buffer = [0; 512];
        while let Ok(length) = self.udp.recv(&mut buffer) {
            all.insert(String::from_utf8_lossy(&buffer[..length]).into());
        }
        Vec::from_iter(all).join(" ")
    }
}

/// A trial whose policy leads everything to its `links`, and a machine with servers of its own.
struct World {
    network: Network,
    links: Servers,
    outside: Servers,
    asked: RefCell<BTreeSet<String>>,
}

impl World {
    fn new() -> World {
        World {
            network: Network::new().unwrap(),
            links: Servers::new("127.0.0.1:0", "links"),
            outside: Servers::new("[::]:7000", "outside"),
            asked: RefCell::default(),
        }
    }

    fn redirect(&self, to: &Destination) -> Access {
        self.asked.borrow_mut().insert(to.to_string());
        match to {
            Destination::Tcp { .. } => Access::Redirect(self.links.tcp.local_addr().unwrap()),
            _ => Access::RedirectUnix(self.links.dir.path().join("socket")),
        }
    }

    fn captured(&self, launch: Launch) -> Launch {
        Launch {
            dir: self.links.dir.path().into(),
            network: Some(self.network.clone()),
            ..launch
        }
    }

    async fn serving<T>(&self, work: impl Future<Output = T>) -> T {
        serving(&self.network, |to| self.redirect(to), work).await
    }

    async fn run(&self, launch: Launch) -> String {
        self.serving(succeed(self.captured(launch))).await
    }

    fn asked(&self) -> String {
        Vec::from_iter(self.asked.take()).join(" ")
    }

    fn ways_out(&self) -> Launch {
        let mut launch = python(include_str!("ways_out.py"));
        let socket = self.outside.dir.path().join("socket");
        launch.argv.push(socket.into());
        launch.dir = self.links.dir.path().into();
        launch
    }
}

async fn serving<T>(
    network: &Network,
    mut policy: impl FnMut(&Destination) -> Access,
    work: impl Future<Output = T>,
) -> T {
    tokio::select! {
        result = work => result,
        error = network.serve(|_, to| policy(to)) => panic!("{error}"),
    }
}

async fn start(mut launch: Launch) -> (Run, Output) {
    launch.merge_output = true;
    Run::start(&launch).await.unwrap()
}

async fn succeed(launch: Launch) -> String {
    let (run, mut output) = start(launch).await;
    let printed = tokio::select! {
        printed = rest(&mut output.stdout) => printed,
        why = run.unreadable_call() => panic!("{why}"),
    };
    assert_eq!(run.exited().await, Exit::Code(0), "{printed}");
    printed
}

/// With `socket`'s names, and a way to expect an error.
fn sockets(code: &str) -> Launch {
    python(&format!(
        "import ctypes, errno, os, signal, struct, time
from socket import *
def fails(error, call, *arguments):
    try: call(*arguments)
    except OSError as raised: assert raised.errno == getattr(errno, error), raised
    else: assert False, arguments
{code}"
    ))
}

async fn without_capture_every_way_leads_out() {
    let world = World::new();
    succeed(world.ways_out()).await;
    let expected = "abstract bare connected daemon fastopen loopback mapped sendmsg sendto static \
                    tcp4 tcp6 udp6 unix";
    assert_eq!(world.outside.received(), expected);
}

async fn no_way_leads_out() {
    let world = World::new();
    world.run(world.ways_out()).await;
    assert_eq!(world.outside.received(), "");
    let expected = "abstract bare daemon fastopen loopback mapped static tcp4 tcp6 unix";
    assert_eq!(world.links.received(), expected);
    let socket = Destination::unix(&world.outside.dir.path().join("socket"));
    let expected = format!("{socket} 203.0.113.7:7000 @outside [2001:db8::7]:7000 localhost:7000");
    assert_eq!(world.asked(), expected);
    let dropped = world.network.dropped_datagrams();
    let hosts: Vec<String> = dropped.iter().map(|(host, _)| host.to_string()).collect();
    assert_eq!(
        hosts.join(" "),
        "localhost 203.0.113.7 203.0.113.8 [2001:db8::7]"
    );
}

async fn no_way_leads_out_for_nobody() {
    assert!(!nix::unistd::geteuid().is_root());
    no_way_leads_out().await;
}

/// As in Docker 20.10.
async fn no_way_leads_out_where_only_ptrace_reaches_memory() {
    let calls = [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev];
    let filter = SeccompFilter::new(
        calls.map(|number| (number, Vec::new())).into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    no_way_leads_out().await;
}

async fn no_way_leads_out_of_a_view_and_its_sockets_are_the_trials() {
    let world = World::new();
    let store = tempfile::tempdir().unwrap();
    let layout = Layout {
        private: vec!["/".into()],
        ..Layout::default()
    };
    let view = View::new(&store.path().join("v".repeat(100)), &layout).unwrap();
    let in_view = |launch| Launch {
        view: Some(view.clone()),
        ..launch
    };
    world.run(in_view(world.ways_out())).await;
    assert_eq!(world.outside.received(), "");
    assert!(world.asked().contains("203.0.113.7:7000"));

    let server = "server = socket(AF_UNIX); server.bind('own'); server.listen()
print(server.getsockname(), flush=True); print(server.accept()[0].recv(9).decode())";
    let (_run, mut output) = start(world.captured(in_view(sockets(server)))).await;
    assert_eq!(world.serving(line(&mut output)).await, "own");
    let client = "client = socket(AF_UNIX); client.connect('own'); client.send(b'near')
create_connection(('db', 5432))";
    world.run(in_view(sockets(client))).await;
    assert_eq!(line(&mut output).await, "near");
    assert_eq!(world.asked(), "db:5432");
}

async fn the_sandbox_works_here() {
    assert_eq!(sandbox_works(), Ok(()));
}

async fn other_kinds_of_socket_are_refused() {
    let code = "fails('EPERM', socket, AF_INET, SOCK_RAW, IPPROTO_UDP)
fails('EPROTONOSUPPORT', socket, AF_INET, SOCK_STREAM, 262)
fails('EAFNOSUPPORT', socket, AF_PACKET, SOCK_RAW)
fails('ENOENT', socket(AF_UNIX).connect, '/var/run/nscd/socket')
libc = ctypes.CDLL(None, use_errno=True)
assert libc.syscall(425, 1, bytes(120)) == -1 and ctypes.get_errno() == errno.ENOSYS, 'io_uring'
client = socket()
assert libc.connect(client.fileno(), 8, 16) == -1 and ctypes.get_errno() == errno.EFAULT";
    let world = World::new();
    world.run(sockets(code)).await;
    assert_eq!(world.asked(), "");
}

async fn a_look_up_stays_inside_and_names_the_connection() {
    let code = "import ipaddress
[(*_, address)] = getaddrinfo('API.Example.test', 443, AF_INET, SOCK_STREAM, 0, AI_ADDRCONFIG)
assert ipaddress.ip_address(address[0]).is_global
assert create_connection(address).getpeername() == address
assert gethostbyaddr(address[0])[0] == 'api.example.test'
for host in 'db', 'localhost', gethostname(): create_connection((host, 5432))
query = b'\\0\\1\\1\\0\\0\\1' + bytes(6) + b'\\2db\\0\\0\\1\\0\\1'
udp = socket(type=SOCK_DGRAM); udp.sendto(query, ('203.0.113.53', 53))
reply, _, _, server = udp.recvmsg(512)
assert (inet_ntoa(reply[-4:]), server) == (gethostbyname('db'), ('203.0.113.53', 53))
os.system('RES_OPTIONS=use-vc getent ahostsv4 db | grep -q ' + gethostbyname('db')) and exit('tcp')
print(address[0])";
    let name_server = Servers::new("[::]:53", "name server");
    let mut addresses = BTreeSet::new();
    for _ in 0..2 {
        let world = World::new();
        addresses.insert(world.run(sockets(code)).await);
        assert_eq!(world.asked(), "api.example.test:443 db:5432 localhost:5432");
        assert_eq!(world.network.dropped_datagrams(), []);
    }
    assert_eq!(addresses.len(), 1);
    assert_eq!(name_server.received(), "");
}

async fn node_and_java_connect_by_name() {
    let script = r#"set -e
        node -e 'require("dns").resolve4("ares.test", (_, [ip]) =>
                net.connect(80, ip).end("ares").unref())
            const client = net.connect(80, "node.test", () => client.end("node").unref())'
        echo 'import java.net.*; class A { public static void main(String[] a) throws Exception {
            var server = new ServerSocket(8000);
            var client = new Socket("localhost", 8000);
            if (server.accept().getLocalPort() != client.getPort()) System.exit(1);
            new Socket("java.test", 80).getOutputStream().write("java".getBytes());
        } }' > A.java; java -XX:TieredStopAtLevel=1 A.java"#;
    let world = World::new();
    world.run(sh(script)).await;
    assert_eq!(world.asked(), "ares.test:80 java.test:80 node.test:80");
    assert_eq!(world.links.received(), "ares java node");
}

async fn a_vector_of_messages_is_redirected_and_left_as_it_was() {
    let code = "own = socket(type=SOCK_DGRAM); own.bind(('', 9000))
kept = []
def place(data): kept.append(ctypes.create_string_buffer(data)); return ctypes.addressof(kept[-1])
def name(host, port):
    return struct.pack('H', AF_INET) + struct.pack('>H4s8x', port, inet_aton(host))
def message(name, data):
    part = place(struct.pack('PN', place(data), len(data)))
    return struct.pack('PIPNPNi4xI4x', place(name), 16, part, 1, 0, 0, 0, 0)
far = name('203.0.113.7', 7000)
near = name('127.0.0.1', 9000)
vector = ctypes.create_string_buffer(message(far, b'far') + message(near, b'near'))
client = socket(type=SOCK_DGRAM); client.bind(('', 9001)); libc = ctypes.CDLL(None)
assert libc.sendmmsg(client.fileno(), vector, 2, 0) == 2
assert struct.unpack_from('56xI60xI', vector) == (3, 4) and kept[2].raw[:16] == far
assert libc.recvmmsg(own.fileno(), vector, 1, 0, None) == 1
assert (kept[0].value, kept[2].raw[:16]) == (b'nea', name('127.0.0.1', 9001))";
    let world = World::new();
    world.run(sockets(code)).await;
    assert_eq!(world.outside.received(), "");
    assert_eq!(world.network.dropped_datagrams().len(), 1);
}

async fn ports_are_private_and_behave_as_usual() {
    let code = "for port in 7000, 80:
    for _ in 'first', 'restarted':
        server = create_server(('', port))
        assert server.getsockname() == ('0.0.0.0', port)
        fails('EADDRINUSE', socket().bind, ('127.0.0.1', port))
        client = create_connection(('localhost', port)); accepted, peer = server.accept()
        assert accepted.getsockname() == client.getpeername() == ('127.0.0.1', port)
        assert peer == accepted.getpeername() == client.getsockname()
        server.close()
        fails('ECONNREFUSED', create_connection, ('localhost', port))
        client.close(); accepted.close()
shared = [create_server(('', 8000), reuse_port=True) for _ in range(2)]
apart = [create_server((host, 8001)) for host in ('127.0.0.1', '127.0.0.2')]
client = create_connection(('127.0.0.2', 8001), source_address=('', 8002))
assert apart[1].accept()[1] == client.getsockname() == ('127.0.0.1', 8002)
unbound = socket(); unbound.listen()
for server in unbound, create_server(('', 0)):
    create_connection(server.getsockname()); server.accept()
listening = [row.split()[1] for row in open('/proc/net/tcp') if row.split()[3] == '0A']
assert all(address[6:8] == '7F' for address in listening), listening";
    let world = World::new();
    world.run(sockets(code)).await;
    assert_eq!(world.asked(), "");
    assert_eq!(world.outside.received(), "");
}

async fn addresses_look_right_where_there_is_no_ipv6_loopback() {
    succeed(sh(
        "PATH=$PATH:/usr/sbin:/sbin; ip address del ::1/128 dev lo",
    ))
    .await;
    let code =
        "four = create_server(('', 8000)); six = create_server(('::', 8000), family=AF_INET6)
assert six.getsockname()[:2] == ('::', 8000)
client = create_connection(('::1', 8000)); accepted, peer = six.accept()
assert accepted.getsockname() == client.getpeername() == ('::1', 8000, 0, 0)
assert peer == accepted.getpeername() == client.getsockname()
create_connection(('127.0.0.1', 8000)); four.accept()
both = create_server(('::', 8001), family=AF_INET6, dualstack_ipv6=True)
create_connection(('127.0.0.1', 8001))
assert both.accept()[0].getsockname()[:2] == ('::ffff:127.0.0.1', 8001)
assert create_connection(('2001:db8::7', 443)).getpeername()[:2] == ('2001:db8::7', 443)";
    let world = World::new();
    world.run(sockets(code)).await;
    assert_eq!(world.asked(), "[2001:db8::7]:443");
}

async fn a_trials_own_datagrams_and_unix_sockets_work() {
    let code = "early = socket(type=SOCK_DGRAM); early.connect(('localhost', 7000))
server = socket(type=SOCK_DGRAM); server.bind(('', 7000))
early.send(b'ping'); data, client = server.recvfrom(9); server.sendto(b'pong', client)
assert (data, early.recvfrom(9)) == (b'ping', (b'pong', ('127.0.0.1', 7000)))
for name in 'own', b'\\0outside':
    server = socket(AF_UNIX); server.bind(name); server.listen()
    client = socket(AF_UNIX); client.connect(name); server.accept()
    assert server.getsockname() == client.getpeername() == name
fails('EADDRINUSE', socket(AF_UNIX).bind, 'socket')
socket(AF_UNIX).connect('socket')";
    let world = World::new();
    world.run(sockets(code)).await;
    let not_own = Destination::unix(&world.links.dir.path().join("socket"));
    assert_eq!(world.asked(), not_own.to_string());
    assert_eq!(world.outside.received(), "");
    assert_eq!(world.network.dropped_datagrams(), []);
}

async fn runs_share_their_trials_ports_and_no_others() {
    let service = "server = create_server(('', 8000)); print(flush=True)
while True: client, _ = server.accept(); print(client.recv(9).decode(), flush=True)";
    let client = |text| {
        sh(&format!(
            "bash -c 'printf {text} > /dev/tcp/localhost/8000'"
        ))
    };
    let world = World::new();
    let (run, mut output) = start(world.captured(sockets(service))).await;
    world.serving(line(&mut output)).await;
    assert_eq!(run.listeners()[0].port, 8000);
    let real = run.listeners()[0].address;

    world.run(client("same")).await;
    assert_eq!(line(&mut output).await, "same");

    let other = Network::new().unwrap();
    let mut stranger = client("other");
    stranger.network = Some(other.clone());
    serving(&other, |to| world.redirect(to), succeed(stranger)).await;
    world.network.intercept(8000);
    world.run(client("linked")).await;
    assert_eq!(world.links.received(), "linked other");

    let mut dialled = tokio::net::TcpStream::connect(real).await.unwrap();
    dialled.write_all(b"harness").await.unwrap();
    assert_eq!(line(&mut output).await, "harness");
}

async fn a_port_is_known_before_its_program_can_announce_it() {
    let world = World::new();
    let code = "import os; server = socket(); server.bind(('', 8000)); print(flush=True)
open('go').close(); server.listen(); os.mkdir('announced'); print(flush=True); server.accept()";
    let [go, announced] = ["go", "announced"].map(|name| world.links.dir.path().join(name));
    nix::unistd::mkfifo(&go, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let (run, mut output) = start(world.captured(sockets(code))).await;
    world.serving(line(&mut output)).await;
    // This thread is the whole runtime, so no news is read while it sleeps.
    std::fs::write(go, "").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(!announced.exists());
    world.serving(line(&mut output)).await;
    assert!(announced.exists());
    assert_eq!(run.listeners()[0].port, 8000);
}

async fn an_allowed_or_passed_through_port_is_the_real_one() {
    let world = World::new();
    let link = world.links.tcp.local_addr().unwrap().port();
    world.network.pass_through(link);
    world.network.pass_through(9000);
    let code = format!(
        "create_connection(('localhost', {link})).send(b'passed')
create_connection(('203.0.113.7', 7000)).send(b'allowed')
fails('ECONNREFUSED', create_connection, ('localhost', 7000))
fails('ENOENT', socket(AF_UNIX).connect, '/no/such/socket')
server = create_server(('', 9000)); print(flush=True); signal.pause()"
    );
    let policy = |to: &Destination| match to {
        Destination::Tcp {
            host: Host::Address(_),
            ..
        } => Access::Allow,
        _ => Access::Refuse,
    };
    let (run, mut output) = start(world.captured(sockets(&code))).await;
    serving(&world.network, policy, line(&mut output)).await;
    assert_eq!(run.listeners()[0].port, 9000);
    assert_eq!(run.listeners()[0].address.to_string(), "127.0.0.1:9000");
    assert_eq!(world.links.received(), "passed");
    assert_eq!(world.outside.received(), "allowed");
}

async fn a_thread_that_awaits_an_answer_is_not_asleep_and_takes_sigterm() {
    let world = World::new();
    let code = "signal.signal(signal.SIGTERM, lambda *_: None); client = socket()
print(flush=True); client.connect(('203.0.113.7', 7000)); client.send(b'once')";
    let (run, mut output) = start(world.captured(sockets(code))).await;
    line(&mut output).await;
    let syscall = format!("/proc/{}/syscall", run.processes()[0].pid);
    let connect = format!("{} ", libc::SYS_connect);
    eventually(|| {
        std::fs::read_to_string(&syscall)
            .unwrap()
            .starts_with(&connect)
    })
    .await;
    let mut sampler = SleepSampler::default();
    for _ in 0..20 {
        assert_eq!(sampler.sample(&[run.probe()]), None);
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    for signal in [Signal::Term, Signal::Stop, Signal::Continue] {
        run.signal_group(signal);
    }
    assert_eq!(world.serving(run.exited()).await, Exit::Code(0));
    assert_eq!(world.links.received(), "once");
    assert_eq!(world.outside.received(), "");
}

async fn time_is_skipped_after_a_redirected_connection() {
    let world = World::new();
    let clock = Clock::new().unwrap();
    let code = "create_connection(('api.example.test', 443)); time.sleep(600)";
    let mut launch = world.captured(sockets(code));
    clock.prepare(&mut launch);
    let (run, _output) = start(launch).await;
    let probes = [run.probe()];
    let skip = || Some(clock.skip(&probes, clock.look(&probes)?, None));
    let ends = eventually(|| {
        assert!(!matches!(skip(), Some(Skip::Unreachable(_))));
        run.exit().is_some()
    });
    world.serving(ends).await;
    assert_eq!(run.exit(), Some(Exit::Code(0)));

    let code = "create_connection(('localhost', 7000)); time.sleep(600)";
    let mut launch = world.captured(sockets(code));
    clock.prepare(&mut launch);
    let (run, _output) = start(launch).await;
    let probes = [run.probe()];
    let skip = || Some(clock.skip(&probes, clock.look(&probes)?, None));
    let stops = eventually(|| {
        assert_eq!(run.exit(), None);
        matches!(skip(), Some(Skip::Unreachable(why)) if why.contains("localhost:7000"))
    });
    serving(&world.network, |_| Access::Allow, stops).await;
}

async fn a_program_that_turns_off_core_dumps_is_still_captured() {
    let code = "client = socket(); assert ctypes.CDLL(None).prctl(4, 0, 0, 0, 0) == 0
client.connect(('203.0.113.7', 7000)); client.send(b'hidden')";
    let world = World::new();
    world.run(sockets(code)).await;
    assert_eq!(world.links.received(), "hidden");
}

async fn what_tracing_rules_out_is_reported() {
    let world = World::new();
    let leaks = "echo 'int main() {}' | cc -fsanitize=leak -xc - && ./a.out";
    for (launch, kind) in [
        (
            sockets("ctypes.CDLL(None).ptrace(0, 0, 0, 0)"),
            Some(ConflictKind::Tracer),
        ),
        (sh(leaks), Some(ConflictKind::LeakSanitizer)),
        (sh("su --version"), Some(ConflictKind::SetUid)),
        (sh("ls"), None),
    ] {
        let (run, _output) = start(world.captured(launch)).await;
        world.serving(run.gone()).await;
        assert_eq!(run.conflict().map(|conflict| conflict.kind), kind);
    }
}

async fn a_program_in_namespaces_of_its_own_is_captured() {
    let script = "unshare --user --map-root-user --pid --fork --mount-proc \
        bash -c 'printf nested > /dev/tcp/api.example.test/443; : > /dev/tcp/localhost/7000'";
    let world = World::new();
    world.run(sh(script)).await;
    assert_eq!(world.asked(), "api.example.test:443 localhost:7000");
    assert_eq!(world.outside.received(), "");
}
