//! Trials a second of CPU time on one core, beside hand-written turmoil tests, and the speed and the
//! memory of a large search.
//!
//! `cargo bench -p atmostonce-sim`. It exits with 1 if a target is missed.

use std::convert::Infallible;
use std::future::pending;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use atmostonce_sim::{Exit, Host, Plan, Sim, Stub, on_all_cores};
use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(60);
const MEASURE_FOR: Duration = Duration::from_secs(2);
const ORDER: &str = r#"{"order": 42}"#;

/// CPU time, so that other work on the machine counts for little.
fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.try_into().expect("CPU time is not negative")
}

fn rate(label: &str, mut trial: impl FnMut(u64)) -> f64 {
    let start = cpu_time();
    let mut trials = 0;
    while cpu_time() - start < MEASURE_FOR {
        trial(trials);
        trials += 1;
    }
    let rate = trials as f64 / (cpu_time() - start).as_secs_f64();
    println!("{label:<52}{rate:>9.1} trials/s");
    rate
}

fn routes() -> Stub {
    Stub::new().effect("POST /v1/charges", "charge {body.order}")
}

async fn call(host: Host) -> Exit {
    let api = host.http_client("api");
    let charge = api.post("/v1/charges", ORDER);
    timeout(DEADLINE, charge).await.into()
}

fn simulated(label: &str, sim: &Sim, fault: Option<&str>) -> f64 {
    rate(label, |seed| {
        let plan = Plan::new(fault).with_seed(seed);
        let trial = sim.record(&plan).expect("the trial runs");
        assert_eq!(trial.count("charge 42"), 1);
        assert_eq!(trial.elapsed() >= DEADLINE, fault.is_some());
    })
}

/// A client and a server, with no link between them and no check. Only the limit on its length is
/// not a default.
fn hand_written(answers: bool) {
    let mut sim = turmoil::Builder::new()
        .simulation_duration(2 * DEADLINE)
        .build();
    sim.host("api", move || async move {
        let listener = turmoil::net::TcpListener::bind("0.0.0.0:80").await?;
        let (stream, _) = listener.accept().await?;
        let charge = service_fn(async |request: Request<hyper::body::Incoming>| {
            let _ = request.into_body().collect().await;
            if answers {
                Ok::<_, Infallible>(Response::new(Full::new(Bytes::from("{}"))))
            } else {
                pending().await
            }
        });
        let _ = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(stream), charge)
            .await;
        Ok(())
    });
    sim.client("job", async move {
        let stream = turmoil::net::TcpStream::connect("api:80").await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::post("/v1/charges").body(Full::new(Bytes::from(ORDER)))?;
        let exchange = async {
            let reply = sender.send_request(request).await?;
            reply.into_body().collect().await
        };
        let body = timeout(DEADLINE, exchange).await;
        assert_eq!(body.is_ok_and(|body| body.is_ok()), answers);
        Ok(())
    });
    sim.run().expect("the test passes");
}

/// An exhaustive search of a job that retries under one idempotency key, with every check judged.
/// Returns the trials in a second of real time.
fn large_search(threads: usize) -> f64 {
    let job = |host: Host| async move {
        let api = host.http_client("api");
        for _ in 0..6 {
            let request = Request::post("/v1/charges").header("Idempotency-Key", 42);
            let reply = api.send(request.body(ORDER).expect("it is valid")).await;
            if reply.is_ok_and(|reply| reply.status().is_success()) {
                return Exit::done();
            }
        }
        Exit::unknown("gave up")
    };
    let start = Instant::now();
    let describe = || {
        Sim::new("large")
            .stub("api", routes())
            .job("job", job)
            .depth(4)
    };
    let outcome = on_all_cores(describe).threads(threads).run();
    let trials = outcome.trials().len();
    let rate = trials as f64 / start.elapsed().as_secs_f64();
    assert!(outcome.holds(), "{outcome}");
    let label = format!("a search of {trials} trials, threads: {threads}");
    println!("{label:<52}{rate:>9.1} trials/s");
    rate
}

fn show_peak_memory() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak = peak.map_or("not known here", str::trim);
    println!("peak memory of the whole benchmark: {peak}\n");
}

fn meets(label: &str, measured: f64, least: f64) -> bool {
    let verdict = if measured >= least { "meets" } else { "MISSES" };
    println!("{label:<52}{measured:>9.1}  {verdict} {least}");
    measured >= least
}

fn main() -> ExitCode {
    let with_stub = Sim::new("stub").stub("api", routes()).job("job", call);
    let service = |_, listener| {
        let router = Router::new().route("/v1/charges", post(async || "{}"));
        axum::serve(listener, router)
    };
    let with_service = Sim::new("service")
        .service_behind("api", routes(), service)
        .job("job", call)
        .linger(Duration::ZERO);

    let plain = simulated("one call to a stub", &with_stub, None);
    let stall = Some("stall-reply at api POST /v1/charges #1");
    let waiting = simulated("  that waits out 60 s", &with_stub, stall);
    simulated("one call to an axum service", &with_service, None);
    let stall = Some("stall-reply at job:api POST /v1/charges #1");
    simulated("  that waits out 60 s", &with_service, stall);
    let turmoil_plain = rate("one call in a hand-written turmoil test", |_| {
        hand_written(true)
    });
    let turmoil_waiting = rate("  that waits out 60 s", |_| hand_written(false));
    let [one, two] = [1, 2].map(large_search);
    println!("{:<52}{:>9.1} times", "two threads, against one", two / one);
    show_peak_memory();

    let plain_ratio = plain / turmoil_plain;
    let waiting_ratio = waiting / turmoil_waiting;
    let met = [
        meets("one call to a stub, trials/s", plain, 2000.0),
        meets("waiting out 60 s, trials/s", waiting, 500.0),
        meets("one call to a stub, times turmoil", plain_ratio, 1.0),
        meets("waiting out 60 s, times turmoil", waiting_ratio, 100.0),
    ];
    ExitCode::from(u8::from(met.contains(&false)))
}
