#!/usr/bin/env python3
"""Runs cargo's tests on a mutant one at a time, the likeliest to catch it first, and stops at the first failure.

Mutants that lie close together are mostly caught by the same test. The order only saves time: this exits with 0
only if every test has passed.
"""

import argparse
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from track_record import Place, TrackRecord

# How many tests of one program may hang at once. Its others wait for them.
MOST_OVERDUE = 5
# A test that has computed for so many times as long as it may wait is slowed, to spare the cores.
SPIN = 2
MOST_BYTES = 3 << 30
# What an audit takes for "killed, perhaps for lack of memory".
KILLED = 128 + signal.SIGKILL


@dataclass
class Test:
    name: str
    program: str
    folder: Path


@dataclass
class Running:
    name: str
    program: str
    process: subprocess.Popen[bytes]
    output: Path
    started: float
    allowed: float

    def waited(self) -> float:
        return time.monotonic() - self.started

    def is_overdue(self) -> bool:
        return self.waited() > self.allowed


def build(target: str, sources: Path, skipped: list[str]) -> dict[str, Test]:
    """Builds a target, and lists its tests."""
    command = ["cargo", "test", "--no-run", "--quiet", "--message-format=json-render-diagnostics"]
    built = subprocess.run([*command, *shlex.split(target)], stdout=subprocess.PIPE, text=True, check=False)
    if built.returncode != 0:
        sys.exit(built.returncode)
    tests = {}
    for artifact in (json.loads(line) for line in built.stdout.splitlines() if '"executable":"' in line):
        program, folder = artifact["executable"], Path(artifact["manifest_path"]).parent
        # `--workspace --lib` also builds the unit tests of every other package.
        if artifact["profile"]["test"] and (artifact["target"]["kind"] == ["test"] or folder.samefile(sources)):
            listed = subprocess.check_output([program, "--list", "--format=terse"], text=True)
            for name in (line.removesuffix(": test") for line in listed.splitlines()):
                if not any(part in name for part in skipped):
                    tests[f"{artifact['target']['name']} {name}"] = Test(name, program, folder)
    if not tests:
        sys.exit(f"`cargo test {target}` has no tests")
    return tests


def start(name: str, test: Test, allowed: float, output: Path) -> Running:
    with output.open("wb") as file:
        process = subprocess.Popen(
            [test.program, "--exact", test.name],
            cwd=test.folder,
            env={**os.environ, "CARGO_MANIFEST_DIR": str(test.folder)},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    # A mutant that allocates or writes without end must not take the machine with it.
    for limit in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
        resource.prlimit(process.pid, limit, (MOST_BYTES, MOST_BYTES))
    return Running(name, test.program, process, output, time.monotonic(), allowed)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def was_killed(status: int, output: str) -> bool:
    return status in (-signal.SIGKILL, -signal.SIGXFSZ) or "memory allocation of" in output


def proves_nothing(output: str) -> bool:
    """A simulation also fails its test with no finding. The audit takes that for no catch, so the tests must go on."""
    lines = [line.strip() for line in output.splitlines()]
    found = any(line.startswith("FAIL  ") and "[[accept]]" not in line for line in lines)
    return not found and any(line.startswith("Simulation  ") for line in lines)


class Suite:
    def __init__(self, sources: Path, targets: list[str], skipped: list[str], scratch: Path) -> None:
        self.sources, self.unbuilt, self.skipped, self.scratch = sources, targets, skipped, scratch
        self.record = TrackRecord(sources, Place.of_mutant(sources))
        self.waiting: dict[str, Test] = {}
        self.running: dict[int, Running] = {}
        self.status = 0

    def run(self) -> int:
        try:
            while self.unbuilt or self.waiting or self.running:
                # A test that hangs must not keep the others from failing. If none does, the audit's timeout ends this.
                if all(map(Running.is_overdue, self.running.values())) and (self.unbuilt or self.startable()):
                    self.advance()
                elif self.reap():
                    return 1
            return self.status
        finally:
            for pid in self.running:
                os.killpg(pid, signal.SIGKILL)
            self.record.save()

    def startable(self) -> list[str]:
        busy = Counter(test.program for test in self.running.values())
        return [name for name, test in self.waiting.items() if busy[test.program] < MOST_OVERDUE]

    def advance(self) -> None:
        """Starts the most promising test, unless building another target promises more."""
        name = max(self.startable(), key=self.record.promise_of_test, default=None)
        target = max(self.unbuilt, key=self.record.promise_of_target, default=None)
        to_beat = -1.0 if name is None else self.record.promise_of_test(name)
        if target is not None and self.record.promise_of_target(target) > to_beat:
            self.unbuilt.remove(target)
            tests = build(target, self.sources, self.skipped)
            self.record.note_target(target, list(tests))
            self.waiting |= tests
        elif name is not None:
            running = start(name, self.waiting.pop(name), self.record.patience_with(name), self.scratch / name)
            self.running[running.process.pid] = running

    def reap(self) -> bool:
        """Waits a moment for a test to end. Returns whether it caught the mutant."""
        # As the first process of a PID namespace, this one also inherits orphans.
        pid, status, usage = os.wait4(-1, os.WNOHANG)
        test = self.running.pop(pid, None)
        if test is None:
            self.slow_spinners()
            time.sleep(min(0.1, 0.002 + min(map(Running.waited, self.running.values())) / 20))
            return False
        test.process.returncode = status = os.waitstatus_to_exitcode(status)
        if status == 0:
            self.record.note_pass(test.name, test.waited(), usage.ru_utime + usage.ru_stime)
            return False
        with test.output.open(errors="replace") as file:
            output = file.read(1 << 20)
        print(output if "\n---- " in output else f"\n---- {test.name.split()[-1]} stdout ----\n{output}", flush=True)
        if was_killed(status, output):
            self.status = KILLED
        elif proves_nothing(output):
            self.status = self.status or 1
        else:
            self.record.note_catch(test.name)
            return True
        return False

    def slow_spinners(self) -> None:
        for pid, test in self.running.items():
            if test.is_overdue() and cpu_seconds(pid) > SPIN * test.allowed:
                # It still runs now and then, so that a deadline of its own can fail it.
                os.killpg(pid, signal.SIGCONT if test.waited() % 3 < 0.15 else signal.SIGSTOP)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="the folder that the mutant is in")
    parser.add_argument("targets", nargs="+", help="options of `cargo test` that choose tests, as one word each")
    parser.add_argument("--skip", action="append", default=[], help="leave out the tests with this in their names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return Suite(options.sources, options.targets, options.skip, Path(scratch)).run()


if __name__ == "__main__":
    sys.exit(main())
