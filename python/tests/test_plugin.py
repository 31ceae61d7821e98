"""Runs pytest on `suite`. A trial costs a start of pytest, so tests share each run, and it tries one kind of fault."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

EXPLORE = ["--atmostonce", "--atmostonce-option", "faults=drop-reply"]


class Run:
    def __init__(self, folders, environment, *arguments):
        self.folder = folders.mktemp("my suite é")
        self.environment = environment
        shutil.copytree(Path(__file__).parent / "suite", self.folder, dirs_exist_ok=True)
        finished = self.start(["pytest", "--junitxml=junit.xml", "-W", "ignore", *arguments])
        self.code, self.output = finished.returncode, finished.stdout
        assert (self.folder / "junit.xml").exists(), self.output
        self.cases = {case.get("name"): case for case in ElementTree.parse(self.folder / "junit.xml").iter("testcase")}

    def start(self, command):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def outcome(self, test):
        return next((child.get("type") or child.tag for child in self.cases[test]), "passed")

    def failure(self, test):
        assert self.outcome(test) == "failure", self.output
        return self.cases[test].find("failure").text

    def report(self, test):
        [path] = self.folder.glob(f".pytest_cache/d/atmostonce/{test}-*/report.json")
        return json.loads(path.read_text())["scenarios"][0]


@pytest.fixture(scope="module")
def plain(tmp_path_factory, environment):
    tests = ["test_plain.py", "-k", "not async and not retry"]
    return Run(tmp_path_factory, environment, *EXPLORE, *tests)


@pytest.fixture(scope="module")
def with_plugins(tmp_path_factory, environment):
    plugins = ["-p", "xdist.plugin", "-p", "pytest_asyncio.plugin", "-p", "pytest_timeout", "-n", "2", "--timeout=2"]
    tests = ["test_plain.py", "--path", "/v2/pay", "-k", "async or retry"]
    return Run(tmp_path_factory, environment, *plugins, *EXPLORE, *tests)


@pytest.fixture(scope="module")
def marked(tmp_path_factory, environment):
    return Run(tmp_path_factory, environment, "test_marked.py")


def test_a_blind_retry_fails_with_its_timeline_and_only_the_body_meets_faults(with_plugins):
    failure = with_plugins.failure("test_retry[blind]")
    assert failure.startswith('at-most-once: "POST /v2/pay" happened 2 times')
    assert "job -> mock  POST /v2/pay #1   effect 1, reply dropped" in failure
    assert "/reset" not in failure
    assert with_plugins.code == 1


def test_the_replay_command_of_a_failure_works_as_it_is_printed(with_plugins):
    [command] = re.findall("Replay: (.*)", with_plugins.failure("test_retry[blind]"))
    replayed = with_plugins.start(["sh", "-c", command])
    assert replayed.returncode == 1
    assert "at-most-once" in replayed.stdout


def test_a_mock_honours_keys_and_the_summary_says_so_under_xdist(with_plugins):
    assert with_plugins.outcome("test_retry[keyed :: once]") == "passed"
    assert "3 tests explored in 6 trials: 1 held, 2 failed." in with_plugins.output
    assert "honours the Idempotency-Key header" in with_plugins.output


def test_an_async_test_is_explored_against_a_session_fixtures_child(with_plugins):
    assert "drop-reply at mock POST /v1/charges #1" in with_plugins.failure("test_async_with_a_child")


def test_a_repeat_that_a_mock_was_not_told_to_expect_is_still_a_duplicate(plain):
    assert "at-most-once" in plain.failure("test_one_shot_mock")


def test_failing_under_a_fault_is_counted_and_a_test_cases_set_up_meets_none(plain):
    assert plain.outcome("test_one_try") == "passed"
    assert plain.report("test_one_try")["points"] == ["mock POST /v1/charges #1"]
    assert "  test_plain.py::TestOld::test_one_try: 1\n" in plain.output


def test_a_test_with_no_operation_runs_as_usual(plain):
    assert plain.outcome("test_no_operation") == "passed"
    assert (plain.folder / "ran-as-usual").exists()
    assert "1 with no operation" in plain.output


def test_a_test_that_fails_only_in_the_sandbox_passes_and_is_listed_as_unknown(plain):
    assert plain.outcome("test_fails_only_in_the_sandbox") == "passed"
    assert "nothing is known of them:\n  test_plain.py::test_fails_only_in_the_sandbox: see " in plain.output


def test_must_pass_makes_a_failure_a_finding_even_with_no_effect(marked):
    assert marked.failure("test_read_must_pass").startswith("must-pass")
    assert marked.report("test_read_must_pass")["points"] == ["mock GET /balance #1"]


def test_a_scenario_gives_the_links_and_xfail_covers_the_finding(marked):
    assert marked.outcome("test_known_bug") == "pytest.xfail"
    assert marked.report("test_known_bug")["findings"][0]["effect"] == "charge 42"


def test_a_marked_test_that_fails_or_skips_with_no_fault_does_so_in_the_sandbox(marked):
    assert "assert (1 + 1) == 3" in marked.failure("test_broken")
    assert not (marked.folder / "ran-outside").exists()
    assert marked.cases["test_skipped"].find("skipped").get("message") == "not today"


def test_an_unknown_option_fails_its_test(marked):
    assert "unexpected argument '--deep'" in marked.failure("test_slip")


def test_nothing_changes_unless_it_is_asked_for(tmp_path_factory, environment):
    run = Run(tmp_path_factory, environment, "test_plain.py", "-k", "retry")
    assert run.code == 0
    assert "= atmostonce =" not in run.output
    assert not (run.folder / ".pytest_cache/d").exists()
