"""The runner of a mutant's tests, on a small crate whose tests do what `$ROLES` tells them."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

RUNNER = Path(__file__).with_name("likeliest_first.py")
PLAY = """
fn play(at: usize) {
    use std::io::Write;
    write!(std::fs::File::options().append(true).open("ran").unwrap(), "{at}").unwrap();
    match std::env::var("ROLES").unwrap().split(' ').nth(at).unwrap() {
        "fail" => panic!("wrong"),
        "hang" => std::thread::sleep(std::time::Duration::from_secs(100)),
        "starve" => panic!("memory allocation of 9 bytes failed"),
        "accept" => panic!("\\n  Simulation  pay\\n  FAIL  no finding needs this [[accept]]"),
        _ => {}
    }
}
"""
TESTS = PLAY + "#[test] fn first() { play(0) } #[test] fn second() { play(1) }"


class Runner(unittest.TestCase):
    def setUp(self) -> None:
        self.crate = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.crate / "Cargo.toml").write_text("[package]\nname = 'toy'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n")
        (self.crate / "lib.rs").write_text(TESTS)

    def mutate(self) -> None:
        (self.crate / "mutant.rs").write_text("/* ~ changed by cargo-mutants ~ */")

    def run_with(self, roles: str, *options: str) -> tuple[int, str]:
        """The exit status, and the tests that ran."""
        (self.crate / "ran").write_text("")
        own = {"ROLES": roles, "XDG_CACHE_HOME": str(self.crate), "CARGO_TARGET_DIR": str(self.crate / "target")}
        command = [str(RUNNER), ".", "--package toy --lib", *options]
        ended = subprocess.run(command, cwd=self.crate, env=os.environ | own, capture_output=True, check=False)
        return ended.returncode, (self.crate / "ran").read_text()

    def test_a_mutant_survives_only_if_every_test_has_passed(self) -> None:
        self.mutate()
        self.assertEqual(self.run_with("pass pass"), (0, "01"))
        self.assertEqual(self.run_with("fail pass", "--skip", "first"), (0, "1"))

    def test_the_test_that_caught_a_neighbour_goes_first_and_ends_the_run(self) -> None:
        self.mutate()
        self.assertEqual(self.run_with("pass fail"), (1, "01"))
        self.assertEqual(self.run_with("pass fail"), (1, "1"))

    def test_a_failure_that_is_no_catch_does_not_end_the_run(self) -> None:
        self.mutate()
        self.assertEqual(self.run_with("accept pass"), (1, "01"))
        self.assertEqual(self.run_with("starve pass"), (137, "01"))

    def test_a_test_that_hangs_does_not_keep_another_from_failing(self) -> None:
        self.run_with("pass pass", "--skip", "second")
        self.mutate()
        self.assertEqual(self.run_with("hang fail"), (1, "01"))

    def test_nor_does_a_program_whose_tests_all_hang(self) -> None:
        (self.crate / "tests").mkdir()
        (self.crate / "tests/all.rs").write_text(PLAY + "".join(f"#[test] fn t{n}() {{ play(2) }}" for n in range(6)))
        options = "--test all", "--skip", "second"
        self.run_with("pass pass pass", *options)
        self.mutate()
        self.assertEqual(self.run_with("fail pass hang", *options), (1, "222220"))
