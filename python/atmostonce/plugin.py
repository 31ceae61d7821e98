"""What pytest loads in every run. It adds the options and the marker, and imports the rest only when they are used."""

from __future__ import annotations

import pytest

MARKER = "atmostonce"
EXPLORER = "atmostonce.explorer"
TRIAL = "atmostonce.trial"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("atmostonce", "trying every fault at every point of a test")
    group.addoption("--atmostonce", action="store_true", help="explore every selected test")
    group.addoption(
        "--atmostonce-option",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="an option of the marker, such as depth=2, for each explored test whose marker does not set it",
    )
    group.addoption(
        "--atmostonce-out",
        metavar="DIR",
        help="where each explored test gets a folder of reports (default: in pytest's cache)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(scenario=None, must_pass=False, **options): try every fault at every point of this test. "
        "The options are the flags of `atmostonce run`.",
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    plugins = config.pluginmanager
    if plugins.has_plugin(TRIAL) or plugins.has_plugin(EXPLORER):
        return
    if config.getoption("atmostonce") or any(item.get_closest_marker(MARKER) for item in session.items):
        if getattr(pytest, "version_tuple", (0,))[:2] < (8, 2):
            raise pytest.UsageError("atmostonce needs pytest 8.2 or later; upgrade pytest")
        from .explorer import Explorer

        plugins.register(Explorer(config), EXPLORER)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Under xdist this process explores nothing, so it goes by what the tests' reports carry."""
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    tallies = {report.nodeid: report.atmostonce for report in reports if hasattr(report, "atmostonce")}
    if tallies:
        from .summary import lines

        terminalreporter.section("atmostonce")
        for line in lines(tallies):
            terminalreporter.write_line(line)
