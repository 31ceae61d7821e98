"""One `atmostonce run` of one test. What it printed is only passed on; every decision rests on `report.json`."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .command import CannotExplore, from_start, options_of, out_folder, run_command
from .ending import ENDING_VARIABLE, Ending
from .summary import Tally

# These end the test's process, so the test neither passes nor fails under them.
KILLING_FAULTS = ("crash", "cancel")


@dataclass
class Exploration:
    tally: Tally
    # What the command printed: each finding with its timeline and its replay command, or the error.
    output: str
    headline: str
    # Of the run with no fault, if that is as far as it came.
    ending: Ending | None = None
    seconds: float = 0


def explore(item: pytest.Item, environment: dict[str, str]) -> Exploration:
    started = time.perf_counter()
    try:
        exploration = run(item, environment)
    except (CannotExplore, OSError) as error:
        exploration = unreported(str(error))
    exploration.seconds = time.perf_counter() - started
    return exploration


def run(item: pytest.Item, environment: dict[str, str]) -> Exploration:
    options = options_of(item)
    out = out_folder(item, options)
    command = run_command(item, options, out)
    report = out / "report.json"
    earlier = stamp(report)
    # What a trial writes anywhere else may stay in its sandbox.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as shared:
        ending = Path(shared, "ending.json")
        finished = subprocess.run(
            command,
            cwd=item.config.invocation_params.dir,
            env={**environment, ENDING_VARIABLE: str(ending)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if stamp(report) == earlier:
            return unreported(finished.stderr.strip() or f"the command ended with status {finished.returncode}")
        [scenario] = json.loads(report.read_bytes())["scenarios"]
        page = from_start(item.config, out / "index.html")
        exploration = Exploration(tally(scenario, page), finished.stdout, headline(scenario))
        if exploration.tally["state"] == "job-failed" and ending.exists():
            exploration.ending = Ending(*json.loads(ending.read_bytes()))
    # The command is not on the PATH if pytest's environment was never activated.
    exploration.output = exploration.output.replace("atmostonce replay ", f"{shlex.quote(command[0])} replay ")
    return exploration


def stamp(path: Path) -> tuple[int, int] | None:
    """Tells this run's report from an earlier one's."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def unreported(why: str) -> Exploration:
    nothing = Tally(state="error", trials=0, failed_under_a_fault=0, unjudged=[], notes=[], page="")
    return Exploration(nothing, why, "atmostonce could not explore this test")


def tally(scenario: dict[str, Any], page: str) -> Tally:
    return Tally(
        state=scenario.get("error_cause") or scenario["verdict"],
        trials=len(scenario["trials"]),
        failed_under_a_fault=sum(map(failed_by_itself, scenario["trials"])),
        unjudged=scenario.get("unjudged", []),
        notes=scenario.get("notes", []),
        page=page,
    )


def failed_by_itself(trial: dict[str, Any]) -> bool:
    was_killed = any(fault.startswith(KILLING_FAULTS) for fault in trial["faults"])
    return not was_killed and "unknown" in trial["claims"].values()


def headline(scenario: dict[str, Any]) -> str:
    for finding in scenario["findings"]:
        if not finding["accepted"]:
            return f"{finding['check']}: {finding['message']}"
    if scenario["verdict"] == "inconclusive":
        return "atmostonce could not try every fault, so this test is not known to hold"
    return f"atmostonce: {scenario['error'] or 'the scenario does not hold'}"
