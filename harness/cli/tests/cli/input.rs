//! Scenarios as people write them, and baselines that prove nothing.

use insta::assert_snapshot;

use crate::project::*;

const JOB: &str = "[job.pay]\ncommand = 'curl -fsS -d order=42 $API_URL/v1/charges'\n";

fn errors(scenarios: &[String]) -> String {
    let error = |scenario: &String| explore(scenario, "").exits(2).text.clone();
    Vec::from_iter(scenarios.iter().map(error)).join("\n")
}

#[test]
fn scenario_errors_point_at_their_line() {
    let with = |more: &str| format!("{JOB}{more}");
    assert_snapshot!(errors(&[
        String::new(),
        "format = 2\nnovelty = 1".into(),
        "[job.pay\n".into(),
        "[job]\ncommand = 'true'".into(),
        "[job.pay]\nrecover = 'true'".into(),
        "[job.'my job']\ncommand = 'true'".into(),
        "[job.pay]\ncommand = []".into(),
        format!("faults = ['default', 'drop-replay']\n{JOB}"),
        format!("secrets = ['NO_SUCH_VARIABLE']\n{JOB}"),
        with("dealine = '1s'"),
        with("deadline = 10"),
        with("attempts = 0"),
        with("after = 'pya'"),
        with("after = 'pay'"),
        with("[http.api]\nenv = '$API_URL'"),
        with("[http.script]\nenv = 'API_URL'"),
        with("[http.api]\nenv = 'API_URL'\nupstream = 'http://payments.invalid'"),
        with("[http.api]\nenv = 'API_URL'\nupstream = 'ftp://localhost'"),
        with("[postgres.db]\nenv = 'DB'\nurl = 'postgres://me:hunter2@db.invalid/x'"),
        with(&API.replace("body.order", "bdy.order")),
        with(&API.replace("body.order", "path.id")),
        with(&API.replace("POST /v1", "/v1")),
        with(&API.replace("json = { id = \"ch_1\" }", "file = 'missing.json'")),
        with("[effects]\nsql = 'select 1'"),
        with("[claims]\nmap = { paid = 'yes' }"),
        with("[checks]\nskip = ['no-leak']"),
        with("[action.crash]\ncommand = 'true'"),
        with("[[case]]\nname = 'x'\nfaults = ['crash']"),
    ]));
}

#[test]
fn a_baseline_that_proves_nothing_shows_why_and_what_the_program_said() {
    let job = |command: &str| format!("[job.pay]\ncommand = {command}\n{API}");
    assert_snapshot!(errors(&[
        job(r#"'printf "no such \033[31mcustomer" >&2; exit 3'"#),
        job("['no-such-program']"),
        job("'true'"),
        job("'curl -s -o /dev/null -d order=42 $API_URL/v1/chrages'"),
        job("'curl -s -o /dev/null -d ordr=42 $API_URL/v1/charges'"),
        job("'echo x >>$TRIAL_DIR/../n; atmostonce effect \"mail $(wc -l <$TRIAL_DIR/../n)\"'"),
        format!("setup = 'echo no seed; exit 4'\n{}", job("'true'")),
        job("'atmostonce effect mail'") + "[claims]\ncommand = 'echo mial done'",
        job("'atmostonce effect mail'") + "[effects]\ncommand = 'echo oops >&2; exit 1'",
        job("'true'") + "[service.app]\ncommand = 'echo port in use; exit 1'\nready = 'false'",
    ]));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_and_spelt() {
    let clean = format!(
        "faults = ['drop-reply', '503']\nstall = '10s'\n{JOB}{API}[[case]]\nname = 'é'\n\
         faults = ['crash at api POST /v1/charges #1']"
    );
    let loose = clean
        .replace("drop-reply", "drop_reply")
        .replace("'503'", "503")
        .replace("10s", "10 s")
        .replace("POST", "post")
        .replace(" #1", "");
    let windows = format!("\u{feff}{}", loose.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let report = |bytes: &[u8]| {
        let project = Project::with("счета 1/pay.toml", bytes);
        timeless(&project.run("run 'счета 1'").exits(0).report)
    };
    let expected = report(clean.as_bytes());
    let old_mac = loose.replace('\n', "\r");
    for saved in [windows.as_bytes(), &utf16, old_mac.as_bytes()] {
        assert_eq!(report(saved), expected);
    }
}

#[test]
fn a_file_that_is_not_text_is_refused() {
    let project = Project::with("pay.toml", b"name = '\xe9'");
    project.refuses("run pay.toml", "save it as UTF-8");
}

#[test]
fn a_folder_is_searched_for_scenarios_and_an_empty_one_is_no_pass() {
    let project = Project::new();
    project.refuses("run", "no `scenarios` folder");
    project.write("scenarios/Cargo.toml", "[package]\nname = 'x'");
    project.refuses("run", "has no *.toml scenario");
    let careless = "[job.a]\ncommand = 'atmostonce effect a || true'";
    project.write("scenarios/a/pay.toml", careless);
    project.write("scenarios/b/pay.toml", "[job.b]\ncommand = 'false'");
    project
        .run("run")
        .exits(1)
        .says("2 scenarios: 1 failed, 1 with an error.");
}

#[test]
fn a_reading_may_have_any_line_ends_and_empty_lines_and_its_header_row_is_pointed_out() {
    let scenario = r"
        [job.a]
        command = '''atmostonce point a && printf 'mail\r\n \r\n\ntext\r' >$TRIAL_DIR/sent'''
        [effects]
        command = '''printf '\357\273\277name\r'; cat $TRIAL_DIR/sent || true'''";
    let ran = explore(scenario, "--faults crash");
    ran.exits(0)
        .says("[effects] listed \"name\" before any job ran");
    assert_eq!(
        ran.trial("")["effects"],
        serde_json::json!({ "mail": 1, "text": 1 })
    );
}

#[test]
fn a_command_on_the_command_line_may_span_several_lines() {
    for rerun in [&[][..], &["--rerun"]] {
        let command = ["--", "sh", "-c", "set -e\natmostonce effect 'a\nb'\n"];
        let ran = Project::new().run(&[&["run", "--faults", "crash"], rerun, &command].concat());
        ran.exits(0).holds("crash at script effect a b #1");
    }
}

#[test]
fn a_no_break_space_from_a_web_page_is_named() {
    explore(&JOB.replace(" = ", "\u{a0}= "), "")
        .exits(2)
        .says("no-break space");
}

#[test]
fn a_scenario_with_a_capital_in_its_only_table_is_not_passed_over() {
    let project = Project::new();
    project
        .write("scenarios/a.toml", JOB)
        .write("scenarios/b.toml", JOB.replace("job", "Job"));
    project.refuses("run", "unknown key `Job`");
}

#[test]
fn a_flag_that_would_do_nothing_is_refused_before_anything_runs() {
    let project = Project::new();
    project
        .write("a.toml", "[job.a]\ncommand = 'touch ran'")
        .write("cases.toml", "depth = 0\n[job.a]\ncommand = 'touch ran'");
    let replay = r#"{"format": 1, "generator": "atmostonce", "name": "a", "faults": [],
        "check": null, "source": {"simulation":
        {"package": null, "target": null, "test": "a", "search": 1, "seed": 0}}}"#;
    project.write("simulated.json", replay);
    for option in [
        "--depth 2",
        "--faults crash",
        "--random 5",
        "--no-prune",
        "--shard 1/2",
        "--fail-fast",
    ] {
        let flag = option.split(' ').next().unwrap();
        let command = format!("run a.toml --fault 'crash at script effect a' {option}");
        project.refuses(&command, &format!("{flag} does nothing with --fault"));
    }
    project.refuses(
        "run a.toml --seed 7",
        "--seed does nothing without --random",
    );
    project.refuses(
        "run a.toml --http API_URL",
        "--http does nothing with scenario files",
    );
    project.refuses(
        "points a.toml --rerun",
        "--rerun does nothing with scenario files",
    );
    project.refuses("run a.toml --faults=", "--faults names no kind");
    project.refuses(
        "run a.toml --faults crash,overlap",
        "unless the scenario has `overlap = true`",
    );
    project.refuses(
        "run cases.toml --random 5",
        "--random does nothing at depth 0",
    );
    project.refuses(
        "points a.toml --stall 1s",
        "--stall does nothing for `points`",
    );
    project.refuses(
        "replay simulated.json --jobs 2",
        "--jobs does nothing for `replay`",
    );
    project.refuses(
        "replay simulated.json --clock real",
        "--clock does nothing for a simulated trial",
    );
    assert!(!project.path("ran").exists());
}

#[test]
fn a_shard_that_could_not_run_leaves_no_earlier_result_to_be_merged() {
    let project = Project::new();
    let shard = || project.run("run a.toml --faults crash --shard 1/1 --out shard");
    project.write("a.toml", "[job.a]\ncommand = 'atmostonce effect a'");
    shard().exits(0);
    project.write("a.toml", "[job.a");
    shard().exits(2);
    project.refuses("merge shard", "details.json");
}
