//! Input of any size is handled, or refused, under a cap on memory and time.

use std::fs::File;
use std::process::Command;

use crate::project::*;

const MIB: u64 = 1024 * 1024;
const CAP: u64 = 32 * MIB;
const FLOOD: u64 = 4 * CAP;

/// `RLIMIT_DATA` counts the heap and the threads' stacks, and not address space that is only
/// reserved. The time is far more than is needed, so that load fails no test.
fn capped(project: &Project, bytes: u64) -> Command {
    let mut command = project.program("timeout");
    command.args(format!("--signal=KILL 300 prlimit --data={bytes} --").words());
    command
}

fn run(project: &Project, bytes: u64, options: &str) -> Ran {
    let mut command = capped(project, bytes);
    command.args([BINARY, "run", "--jobs", "1"]);
    project.finish(command.args(options.words()))
}

fn run_scenario(bytes: u64, scenario: &str) -> Ran {
    run(&Project::with("a.toml", scenario), bytes, "a.toml")
}

#[test]
fn the_cap_stops_a_program_that_holds_a_flood_in_memory() {
    let hold = format!("bytearray({FLOOD})");
    let project = Project::new();
    let ran = project.finish(capped(&project, CAP).args(["python3", "-S", "-c", &hold]));
    ran.exits(1).says("MemoryError");
}

/// Notes the length of each body, and answers with as many bytes.
const MIRROR: &str = r#"
import http.server, os, shutil

class Mirror(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        left, got = int(self.headers["Content-Length"]), 0
        while chunk := self.rfile.read(min(left - got, 1 << 16)):
            got += len(chunk)
        with open("received", "w") as note:
            note.write(str(got))
        self.send_response(200)
        self.send_header("Content-Length", str(got))
        self.end_headers()
        with open(self.path[1:], "rb") as body:
            shutil.copyfileobj(body, self.wfile)

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Mirror).serve_forever()
"#;

/// Only the trial with a fault at `small` sends the large body, which keeps the baselines cheap.
const UPLOAD: &str = r#"
clock = "real"
timeout = "4m"
stall = "4m"
[job.job]
command = '''
atmostonce point small && body=small || body=large
curl -fsS -T $body -o /dev/null -w '%{size_download}' $API_URL/ >downloaded
'''
[service.mirror]
command = ["python3", "-S", "mirror.py"]
[http.api]
env = "API_URL"
upstream = "mirror"
route = [{ request = "PUT /{name}", effect = "upload" }]
"#;

fn upload(more: &str) -> Project {
    let project = Project::with("a.toml", UPLOAD);
    project.write("mirror.py", MIRROR).write("small", "x");
    let large = File::create(project.path("large")).unwrap();
    large.set_len(FLOOD).unwrap();
    let here = project.path("").display().to_string();
    let small = "drop-request at job:script point small";
    let options = format!("a.toml --allow '{here}' --fault '{small}' {more}");
    run(&project, CAP, &options).exits(0);
    assert_eq!(project.read("received"), FLOOD.to_string());
    project
}

#[test]
fn a_body_far_larger_than_the_cap_passes_whole_in_both_directions() {
    assert_eq!(upload("").read("downloaded"), FLOOD.to_string());
}

#[test]
fn a_body_far_larger_than_the_cap_is_held_by_late_and_lands_whole() {
    let project = upload("--fault 'late at job:api PUT /{name}'");
    assert_eq!(project.read("downloaded"), "0");
}

#[test]
fn a_job_that_prints_without_end_times_out_and_leaves_a_small_report() {
    let project = Project::new();
    let ran = run(&project, CAP, "--timeout 1s -- yes");
    ran.exits(2)
        .says("timed out after 1s")
        .says("output left out");
    assert!(project.read("reports/latest/details.json").len() < 64 * 1024);
}

#[test]
fn both_ends_of_a_flood_of_output_are_kept() {
    let job = format!("echo first; head -c {FLOOD} /dev/zero >&2; echo; echo last; exit 1");
    let options = format!("--clock real -- sh -c '{job}'");
    let ran = run(&Project::new(), CAP, &options);
    ran.exits(2)
        .says("| first")
        .says("output left out")
        .says("| last");
}

#[test]
fn an_observer_that_prints_without_end_is_an_error() {
    let scenario = "[job.a]\ncommand = 'atmostonce effect a'\n[effects]\ncommand = 'yes'";
    run_scenario(2 * CAP, scenario)
        .exits(2)
        .says("printed more than 16 MiB");
}

#[test]
fn a_huge_or_endless_scenario_is_refused() {
    run_scenario(CAP, &"# padding\n".repeat(110_000))
        .exits(2)
        .says("over 1 MiB");
    run(&Project::new(), CAP, "/dev/zero")
        .exits(2)
        .says("over 1 MiB");
}

#[test]
fn a_trial_with_too_many_points_is_an_error() {
    let flood = r"
import os, socket, threading
link = socket.create_connection(os.environ['API_URL'][7:].split(':'))
threading.Thread(target=link.sendall, args=(b'GET / HTTP/1.1\r\n\r\n' * 100001,)).start()
while link.recv(1 << 20): pass";
    let options = "--timeout 4m --http API_URL -- python3 flood.py";
    run(&Project::with("flood.py", flood), 8 * CAP, options)
        .exits(2)
        .says("more than 100000 points");
}

#[test]
fn a_client_that_speaks_another_protocol_is_told_so() {
    let refused = |link: &str, cap, client: &str, why: &str| {
        let options = format!("{link} URL -- sh -c {}", shlex::try_quote(client).unwrap());
        run(&Project::new(), cap, &options).exits(2).says(why);
    };
    let http = |client, why| refused("--http", CAP, client, why);
    http("redis-cli -p ${URL##*:} ping", "does not speak HTTP");
    let why = "said nothing, as some protocols' clients do at first";
    http("timeout 11 socat -u TCP:${URL#http://} -", why);
    let endless = "tr '\\0' A </dev/zero | socat -u - TCP:${URL#http://}";
    http(endless, "head is longer than");
    // The harness's own Redis server needs more than the harness does.
    let curl = "curl -fsS http${URL#redis}";
    refused("--redis", 8 * CAP, curl, "does not speak Redis");
}
