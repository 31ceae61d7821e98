//! What keeps a large application's run short: choosing points, merging plans, and early findings.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::project::Project;

const STEPS: &str = "faults = ['crash']
[job.a]
command = 'atmostonce point one; atmostonce point two; atmostonce effect mail'
";

#[test]
fn only_and_skip_narrow_a_run_and_points_and_init_agree() {
    let project = Project::with("a.toml", format!("skip = 'script point one'\n{STEPS}"));
    let left_out = "2 plans at points that `only` or `skip` leaves out.";
    let ran = project.run("run a.toml --only 'script point *'");
    ran.exits(0).says(left_out).lacks("at every point");
    ran.holds("crash at script point two #1");
    assert_eq!(ran.scenario()["left_out"]["skipped"], 2);
    let points = project.run("points a.toml --skip '* effect'");
    points.exits(0).says("would make 2 trials").says(left_out);
    points.says("Skipped  script effect mail #1");

    project.refuses("run a.toml --skip 'scrip *'", "matches no point");
    project.refuses("run a.toml --only ''", "it is empty");
    project.refuses(
        "run a.toml --only x --fault 'crash at script point one'",
        "--only does nothing",
    );
    project
        .run("init b.toml --skip 'script point' -- atmostonce effect a")
        .exits(0);
    assert!(
        project
            .read("b.toml")
            .contains("\nskip = [\"script point\"]\n")
    );

    project.run("run a.toml --shard 1/2 --out 1").exits(0);
    project
        .run("run a.toml --shard 2/2 --out 2 --skip '* two'")
        .exits(0);
    project.refuses("merge 1 2", "different scenarios or options");
}

#[test]
fn a_link_has_faults_of_its_own_which_the_flag_only_narrows() {
    let project = Project::with(
        "a.toml",
        "faults = ['crash']
        [job.a]
        command = 'atmostonce point start; curl -fs -d a=1 $API_URL/x'
        [http.api]
        env = 'API_URL'
        faults = [503, 'reset']",
    );
    let ran = project.run("run a.toml");
    ran.exits(0).holds("reset at api POST /x #1");
    ran.says("1 plan of kinds that a link's `faults` leaves out.");
    assert_eq!(ran.trials().len(), 4);
    assert_eq!(
        project.run("run a.toml --faults crash,503").trials().len(),
        3
    );
}

#[test]
fn a_finding_is_printed_while_other_trials_are_still_running() {
    // The trial with a fault at the first point never ends.
    let job = "atmostonce point start || while :; do sleep 0.1; done
        atmostonce effect mail || atmostonce effect mail";
    let scenario = format!("clock = 'real'\n[job.a]\ncommand = '''{job}'''");
    let project = Project::with("a.toml", scenario);
    let mut command = project.command("run a.toml --faults drop-reply --jobs 1");
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut run = command.spawn().unwrap();
    let first = BufReader::new(run.stderr.take().unwrap()).lines().next();
    let is_running = run.try_wait().unwrap().is_none();
    run.kill().and_then(|()| run.wait()).unwrap();
    assert_eq!(
        first.unwrap().unwrap().trim(),
        "Found  at-most-once with drop-reply at script effect mail #1"
    );
    assert!(is_running);
}

#[test]
fn redis_commands_that_are_sent_together_in_a_transaction_share_their_trials() {
    let program = r#"
import os, socket, urllib.parse
url = urllib.parse.urlsplit(os.environ["URL"])
server = socket.create_connection((url.hostname, url.port))
replies = server.makefile("rb")
for commands, lines in [("GET a", 1), ("GET b", 1), ("MULTI|INCR a|INCR b|EXEC", 6)]:
    server.sendall("".join(each + "\r\n" for each in commands.split("|")).encode())
    assert all(replies.readline() for _ in range(lines))
    if os.environ.get("NOTES"): open(os.environ["NOTES"], "w").close()
"#;
    let project = Project::with("pay.py", program);
    let points = |flags: &str, before: &str| {
        let job = format!("sh -c '{before}exec python3 -S pay.py'");
        project.run(&format!(
            "points --redis URL --faults crash {flags} -- {job}"
        ))
    };
    points("--no-prune", "").says("would make 7 trials");
    points("", "")
        .says("would make 3 trials")
        .says("3 inside a MULTI or a pipeline, 1 with a crash between");
    // What it writes as it starts is there after any crash.
    points("", "echo $$ >pid; export NOTES=/dev/null; ").says("would make 3 trials");
    // What it did between two reads may now outlive it.
    for before in [
        "export NOTES=notes; ",
        "exec 7>log; ",
        ": >$TRIAL_DIR/lock; rm $TRIAL_DIR/lock; ",
        ": >/tmp/atmostonce-lock-$$; rm /tmp/atmostonce-lock-$$; ",
    ] {
        points("", before).says("would make 4 trials");
    }
}
