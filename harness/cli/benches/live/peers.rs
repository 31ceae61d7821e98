//! A client and a server that cost next to nothing, so that what is measured is the link.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

const GIB: u64 = 1 << 30;

type Connection = BufReader<TcpStream>;

fn buffered(stream: TcpStream) -> Connection {
    stream.set_nodelay(true).unwrap();
    BufReader::with_capacity(256 * 1024, stream)
}

/// Reads one message and gives its first line.
fn receive(connection: &mut Connection) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if connection.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head
        .split_once("Content-Length: ")
        .and_then(|(_, rest)| rest.lines().next()?.parse().ok());
    io::copy(&mut connection.take(length.unwrap_or(0)), &mut io::sink())?;
    Ok(head.lines().next().unwrap_or_default().to_owned())
}

fn send(connection: &mut Connection, start: &str, length: u64) -> io::Result<()> {
    static ZEROS: [u8; 256 * 1024] = [0; _];
    let head = format!("{start}\r\nContent-Length: {length}\r\n\r\n");
    connection.get_mut().write_all(head.as_bytes())?;
    (0..length / ZEROS.len() as u64).try_for_each(|_| connection.get_mut().write_all(&ZEROS))
}

pub fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let answer = |mut connection: Connection| -> io::Result<()> {
        loop {
            let is_big = receive(&mut connection)?.starts_with("GET /big");
            let length = if is_big { GIB } else { 0 };
            send(&mut connection, "HTTP/1.1 200 OK", length)?;
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(buffered(stream)));
        }
    });
    port
}

fn connect(port: &str) -> Connection {
    let stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    buffered(stream)
}

/// The seconds that a request took, if it succeeded.
fn call(connection: &mut Connection, request: &str, length: u64) -> Option<f64> {
    let started = Instant::now();
    let start = request.replacen('\n', " HTTP/1.1\r\n", 1);
    send(connection, &start, length).ok()?;
    let succeeded = receive(connection).ok()?.contains(" 200 ");
    succeeded.then(|| started.elapsed().as_secs_f64())
}

pub fn client(arguments: &[&str]) {
    let url = std::env::var("API_URL").unwrap();
    let link = url.rsplit(':').next().unwrap();
    let succeeded = match arguments {
        ["posts", count] => {
            let mut connection = connect(link);
            (0..count.parse().unwrap()).all(|n: u32| {
                call(&mut connection, &format!("POST /x?n={n}\nHost: api"), 0).is_some()
            })
        }
        ["upload"] => call(&mut connect(link), "POST /once\nHost: api", GIB).is_some(),
        ["compare", direct, relay] => compare([direct, relay, link]).is_some(),
        _ => patient(link),
    };
    std::process::exit(i32::from(!succeeded));
}

fn patient(link: &str) -> bool {
    let started = Instant::now();
    let attempt = || {
        call(&mut connect(link), "POST /x\nIdempotency-Key: 1", 0).or_else(|| {
            thread::sleep(Duration::from_secs(30));
            None
        })
    };
    let succeeded = (0..3).any(|_| attempt().is_some());
    let line = format!("{}\n", started.elapsed().as_secs_f64());
    let log = File::options().create(true).append(true).open("waited");
    log.unwrap().write_all(line.as_bytes()).unwrap();
    succeeded
}

/// The three ways take turns, so that a change in the machine's load hits them alike.
fn compare(ports: [&str; 3]) -> Option<()> {
    let mut connections = ports.map(connect);
    call(&mut connections[2], "POST /once\nHost: api", 0)?;
    let mut medians = |request: &str, length, rounds: usize, in_a_row: usize| {
        let mut times: [Vec<f64>; 3] = Default::default();
        for way in (0..3).cycle().take(3 * rounds) {
            for _ in 0..in_a_row {
                times[way].push(call(&mut connections[way], request, length)?);
            }
        }
        times
            .iter_mut()
            .for_each(|times| times.sort_by(f64::total_cmp));
        Some(times.map(|times| times[times.len() / 2]))
    };
    let [direct, relay, link] =
        medians("GET /x\nHost: api", 0, 10, 500)?.map(|seconds| seconds * 1e6);
    let mut text =
        format!("round trip: direct {direct:.0} us, socat {relay:.0} us, link {link:.0} us\n");
    for (name, request, length) in [
        ("upload", "PUT /x\nHost: api", GIB),
        ("download", "GET /big\nHost: api", 0),
    ] {
        let [direct, relay, link] = medians(request, length, 3, 1)?.map(|seconds| 1024.0 / seconds);
        text += &format!(
            "1 GiB {name}: direct {direct:.0} MiB/s, socat {relay:.0}, link {link:.0}; \
             {:.2} times socat\n",
            link / relay
        );
    }
    fs::write("compared", text).ok()
}
