"""The plugin in the user's own run. It explores a test, and has pytest report the result as that test's."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

from .exploration import Exploration, explore
from .plugin import MARKER
from .summary import NOT_EXPLORED

EXPLORATION = pytest.StashKey[Exploration]()

# A trial is no xdist worker, and a job's summary has no room for a report on each test.
NOT_INHERITED = ("PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "GITHUB_STEP_SUMMARY")


class Explorer:
    def __init__(self, config: pytest.Config) -> None:
        self.explores_all = config.getoption("atmostonce")
        # Taken before any fixture has changed it, since each trial runs the fixtures itself.
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """This comes before the other plugins' wrappers, so that no timeout of theirs counts the trials."""
        is_marked = item.get_closest_marker(MARKER) is not None
        is_run = not item.get_closest_marker("skip") and not item.config.getoption("setuponly", False)
        if is_run and (is_marked or self.explores_all):
            exploration = explore(item, self.environment)
            item.stash[EXPLORATION] = exploration
            # A marked test may name production hosts, so it never runs outside the sandbox.
            if is_marked or exploration.tally["state"] not in NOT_EXPLORED:
                stand_in(item, exploration)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        exploration = item.stash.get(EXPLORATION, None)
        if exploration is None:
            return report
        if report.when == "call" or not report.passed:
            passes_only_outside = report.passed and exploration.tally["state"] == "job-failed"
            tally = {**exploration.tally, "state": "sandbox-failed"} if passes_only_outside else exploration.tally
            vars(report)["atmostonce"] = tally
        if report.when == "call":
            report.duration += exploration.seconds
            if exploration.tally["state"] == "holds":
                report.sections.append(("atmostonce", exploration.output))
        return report


def stand_in(item: pytest.Item, exploration: Exploration) -> None:
    """Replaces the test's fixtures and body. pytest goes on as ever, so marks such as `xfail` apply to the result."""
    ending = exploration.ending

    def setup() -> None:
        if ending and ending.when == "setup":
            ending.repeat(exploration.output)

    def runtest() -> None:
        if ending:
            ending.repeat(exploration.output)
        if exploration.tally["state"] not in ("holds", "no-operation", "no-effect"):
            pytest.fail(f"{exploration.headline}\n\n{exploration.output}", pytrace=False)

    vars(item).update(setup=setup, runtest=runtest, teardown=lambda: None)
