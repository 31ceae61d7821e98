"""The plugin inside a trial. It runs one test, says when its body begins and ends, and exits 0 only if it passed."""

from __future__ import annotations

import json
import os
import sys
import unittest
from _socket import socket  # Plugins that block or mock the network replace the one in `socket`.
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from .command import name_in_file
from .ending import ENDING_VARIABLE, Ending

# A trial has the user's own command line, since tests may need its options. These would run the test elsewhere or not
# at all, or write where the user's own run does.
OVERRIDES: dict[str, object] = {
    "numprocesses": 0,
    "distload": False,
    "looponfail": False,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "cacheclear": False,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "log_file": os.devnull,
    "pastebin": None,
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--atmostonce-trial", metavar="FILE::TEST", help="the one test to run")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    """What a `conftest.py` does as it is imported is set-up too."""
    early_config.pluginmanager.register(Trial(early_config))
    return (yield)


class Trial:
    def __init__(self, config: pytest.Config) -> None:
        # A test may clear the environment.
        self.environment = dict(os.environ)
        if "ATMOSTONCE_SCRIPT" not in self.environment:
            raise pytest.UsageError("atmostonce.trial works only inside a trial; pass --atmostonce instead")
        self.file, _, self.test = config.known_args_namespace.atmostonce_trial.partition("::")
        self.is_at_a_terminal = sys.stdin.isatty()
        self.ending: Ending | None = None
        self.has_run = False
        self.enter("setup")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update(OVERRIDES)
        config.option.basetemp = os.path.join(self.environment["TRIAL_DIR"], "pytest")
        if not self.is_at_a_terminal:
            config.option.usepdb = config.option.trace = False
        config.args = [self.file]
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Other plugins still get to mark the tests, but not to choose among them."""
        collected = list(items)
        yield
        items[:] = [item for item in [*items, *collected] if name_in_file(item) == self.test][:1]
        if collected and not items:
            raise pytest.UsageError(f"{self.file} has no {self.test} this time; give its parameters fixed ids")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        """A plugin that runs a failed test again would cause its effects again."""
        runtestprotocol(item)
        return True

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        """pytest-timeout would end the test in a stall, before the program's own timeout and retry were seen."""
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        case = getattr(item, "instance", None)
        if isinstance(case, unittest.TestCase):
            # Its `setUp` and `tearDown` run in this hook too.
            vars(case)["_callTestMethod"] = self.body()(case._callTestMethod)  # type: ignore[attr-defined]
            return (yield)
        with self.body():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        """The body may ask for a fixture, with `getfixturevalue`."""
        if self.phase != "test":
            return (yield)
        self.enter("setup")
        try:
            return (yield)
        finally:
            self.enter("test")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # A strict `xfail` is about the finding, and fails the report of a body that passed.
        has_passed = report.passed or (call.excinfo is None and str(report.longrepr).startswith("[XPASS"))
        # Subtests are reported before their test, which may pass though one of them was skipped.
        is_settled = self.ending is not None and (self.ending.outcome == "failed" or report.when == "teardown")
        if not is_settled:
            self.ending = None if has_passed else Ending.of(report)
        self.has_run |= report.when == "call"
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.ending = Ending.of(report)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        has_passed = self.has_run and self.ending is None
        session.exitstatus = pytest.ExitCode.OK if has_passed else pytest.ExitCode.TESTS_FAILED
        path = self.environment.get(ENDING_VARIABLE)
        if path and self.ending:
            Path(path).write_text(json.dumps(self.ending))

    @contextmanager
    def body(self) -> Iterator[None]:
        self.enter("test")
        try:
            yield
        finally:
            self.enter("teardown")

    def enter(self, phase: str) -> None:
        """Does what `atmostonce phase` does. A test may have mocked the means of starting that."""
        self.phase = phase
        host, _, port = self.environment["ATMOSTONCE_SCRIPT"].partition(":")
        link = socket()
        try:
            link.settimeout(None)
            link.connect((host, int(port)))
            link.sendall(f'["phase","{phase}"]\n'.encode())
            if not link.recv(16):
                raise ConnectionError("the trial ended while this test was running")
        finally:
            link.close()
