"""How a test ended in a trial, if it did not pass. The trial leaves this in a file, for the run that started it."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import pytest

# Names the file. It is no part of the command, so a replay writes none.
ENDING_VARIABLE = "ATMOSTONCE_PYTEST_ENDING"


class Ending(NamedTuple):
    when: str
    outcome: str
    text: str

    @staticmethod
    def of(report: pytest.TestReport | pytest.CollectReport) -> Ending:
        when = "call" if report.when == "call" else "setup"
        if hasattr(report, "wasxfail"):
            return Ending(when, "xfailed", report.wasxfail)
        if report.skipped and isinstance(report.longrepr, tuple):
            return Ending(when, "skipped", report.longrepr[2].removeprefix("Skipped: "))
        return Ending(when, "failed", report.longreprtext)

    def repeat(self, remarks: str) -> NoReturn:
        """Ends the current test in the same way."""
        __tracebackhide__ = True
        if self.outcome == "xfailed":
            pytest.xfail(self.text)
        if self.outcome == "skipped":
            pytest.skip(self.text)
        pytest.fail(f"The test fails with no fault injected.\n{self.text}\n\n{remarks}", pytrace=False)
