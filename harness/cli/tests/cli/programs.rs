//! Links that are programs: commands, and MCP servers on standard input and output.

use serde_json::json;

use crate::project::{Project, explore, explore_fixture};

const ONE_DROP: [&str; 2] = ["--fault", "drop-reply at it ship deploy #1"];

/// A job that is this script, with a link to `ship`.
fn scenario(script: &str, keys: &str) -> String {
    format!(
        "[job.job]\ncommand = ['bash', '-euc', '''{script}''']\n\
         [command.it]\nprogram = 'ship'\n{keys}"
    )
}

/// The same, with a real `ship` in the project.
fn with_real(ship: &str, script: &str) -> Project {
    let keys = "run = true\nroute = [{ request = 'ship deploy', effect = 'deploy' }]";
    let project = Project::with("a.toml", scenario(script, keys));
    project.write_executable("ship", ship);
    project
}

#[test]
fn a_commit_that_seems_to_fail_is_made_twice_unless_its_caller_looks_first() {
    let faults = ["--faults", "drop-request,drop-reply,stall-reply"];
    explore_fixture("commands/release.toml", &faults)
        .finds("at-most-once", "drop-reply at vcs git commit #1")
        .finds("at-most-once", "stall-reply at vcs git commit #1")
        .holds("drop-request at vcs git commit #1");
    explore_fixture("commands/release-fixed.toml", &faults)
        .exits(0)
        .leaves("stall-reply at vcs git commit #1", json!({ "release": 1 }));
}

#[test]
fn the_mcp_sdk_charges_twice_over_a_broken_pipe_unless_it_has_a_key() {
    let plan = "drop-reply at till tools/call charge #1";
    explore_fixture("mcp/agent.toml", &["--fault", plan]).finds("at-most-once", plan);
    explore_fixture("mcp/agent-fixed.toml", &["--fault", plan])
        .exits(0)
        .leaves(plan, json!({ "tools/call charge": 1 }));
}

#[test]
fn a_stub_is_found_and_never_run_however_it_is_started() {
    let script = r#"
        which ship; ship deploy; /opt/none/ship deploy; ./alias deploy; sh ship deploy
        env -i /bin/sh -c 'ship deploy'; python3 -m ship deploy; npx -y ship@1 deploy
        python3 -c 'if True:
            import os, shutil
            os.waitpid(os.posix_spawn(shutil.which("ship"), ["other", "deploy"], {}), 0)
            os.execve(os.open("ship", os.O_RDONLY), ["ship", "deploy"], {})'
        head -c 300000 /dev/zero | ship deploy; test "${PIPESTATUS[0]}" = 0
        printf 'a\nb\n' | while read -r app; do ship deploy "$app"; done
    "#;
    let setup = "setup = 'ln -s ship alias && ./ship deploy'\n";
    let project = Project::with("a.toml", setup.to_owned() + &scenario(script, ""));
    project.write_executable("ship", "#!/bin/sh\nexit 9\n");
    let ran = project.run("points a.toml");
    ran.exits(0).says("it ship deploy #12").lacks("#13");
}

#[test]
fn a_real_program_runs_as_it_would_have_and_its_helpers_are_no_points() {
    let ship = r#"#!/bin/bash
        case $1 in
        deploy) echo "$PWD $SET ${ATMOSTONCE_GO_BETWEEN-none} $2 $(cat)"; echo e >&2; echo f >&3
            exec env -i "$0" helper;;
        helper) exit 0;;
        fail) exit 7;;
        die) kill -USR2 $$;;
        wait) trap 'kill $!; exit 5' TERM; sleep 1000 & echo >"$2"; wait;;
        esac"#;
    let script = r#"
        mkdir sub; cd sub; PATH=/none:..:$PATH
        test "$(echo in | SET=set env ship deploy 'a  b' 2>&1 3>&1)" = "$PWD set none a  b in
e
f"
        ship fail || test $? = 7
        ship die || test "$(kill -l $?)" = USR2
        mkfifo ready; ship wait ready & read -r <ready; kill $!; wait $! || test $? = 5
    "#;
    let ran = with_real(ship, script).run("points a.toml");
    ran.exits(0).says("it ship wait #1").lacks("ship helper");
}

#[test]
fn what_a_real_program_starts_under_its_own_name_is_a_point_only_if_a_route_answers_it() {
    let keys = "run = true
        route = [{ request = 'ship publish', effect = 'publish', reply = { text = 'stub' } }]";
    let ship = r#"#!/bin/sh
        case $1 in
        release) test "$("$0" build)" = built && test "$("$0" publish)" = stub;;
        build) echo built;;
        publish) echo real;;
        esac"#;
    let project = Project::with("a.toml", scenario("./ship release", keys));
    project.write_executable("ship", ship);
    let ran = project.run("points a.toml");
    ran.exits(0).says("it ship publish #1").lacks("ship build");
}

#[test]
fn a_lost_reply_prints_nothing_unless_the_program_waits_for_an_answer_to_it() {
    let ship = "#!/bin/sh\necho sure?; read -r answer; test \"$answer\" = yes\n";
    let plan = ONE_DROP[1];
    let silent = r#"said=$(./ship deploy <<<yes) || test -z "$said" || ./ship deploy <<<yes"#;
    let ran = with_real(ship, silent).run(&["run", "a.toml", "--fault", plan]);
    ran.exits(0).leaves(plan, json!({ "deploy": 1 }));
    let talking = r#"
        talk() { coproc ./ship deploy; read -ru "${COPROC[0]}"; echo yes >&"${COPROC[1]}"; wait $!; }
        talk || talk"#;
    (with_real(ship, talking).run(&["run", "a.toml", "--fault", plan])).finds("at-most-once", plan);
}

#[test]
fn crash_one_kills_the_caller_and_not_its_go_between() {
    let script = "ship deploy a || true; ship deploy b";
    let plan = "crash-one at it ship deploy #1";
    explore(&scenario(script, ""), &["--fault", plan]).leaves(plan, json!({}));
}

#[test]
fn a_credential_among_the_arguments_is_in_no_report_and_the_finding_replays() {
    let project = Project::with(
        "a.sh",
        "s() { ship deploy --token \"zq81$((6 * 7))xkvw\" --idempotency-key $$$1; }; s 1 || s 2",
    );
    let route = "route = [{ request = 'ship deploy', effect = '{query.token}' }]";
    project.write("a.toml", scenario("sh a.sh", route));
    let ran = project.run(&[&["run", "a.toml"][..], &ONE_DROP].concat());
    ran.finds("at-most-once", ONE_DROP[1]).lacks("zq8142xkvw");
    assert!(!ran.report.to_string().contains("zq8142xkvw"));
    project
        .run("replay reports/latest/replays/a-1.json")
        .exits(1);
}

#[test]
fn init_writes_a_table_that_runs() {
    let project = Project::new();
    let ran = project.run("init a.toml --command bin/ship.sh --harmless 'ship.sh status' -- sh -c 'bin/ship.sh deploy'");
    ran.exits(0);
    assert!((project.read("a.toml")).contains("[command.ship]\nprogram = \"bin/ship.sh\""));
    project.run("points a.toml").says("ship ship.sh deploy #1");
}

#[test]
fn a_program_that_cannot_be_seen_or_is_never_started_is_an_error() {
    let project = Project::new();
    project.refuses(
        "run --no-sandbox --command ship -- ship",
        "`ship` would really run",
    );
    project.refuses(
        "run --mcp till.py -- atmostonce effect a",
        "no job or service started and used `till.py`",
    );
    project.refuses("run --command 'git push' -- true", "not a program's name");
    let optional = scenario("atmostonce effect a", "optional = true\nfaults = ['late']");
    explore(&optional, &["--faults", "crash"]).exits(0);
}
