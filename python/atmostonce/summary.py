"""The section that ends a run: what was explored, and all that a pass does not vouch for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

MOST_LISTED = 20

# By the `error_cause` of `report.json`.
NOT_EXPLORED = {
    "no-operation": "with no operation",
    "no-effect": "with no effect",
    "job-failed": "failing or skipped with no fault",
    "sandbox-failed": "failing only in the sandbox",
}
EXPLORED = {"holds": "held", "fails": "failed", "inconclusive": "inconclusive", "error": "with an error"}


class Tally(TypedDict):
    """What one test's report carries. It is plain data, so that xdist can send it."""

    state: str
    trials: int
    failed_under_a_fault: int
    unjudged: list[str]
    notes: list[str]
    page: str


def lines(tallies: dict[str, Tally]) -> Iterator[str]:
    tallies = dict(sorted(tallies.items()))
    states = [tally["state"] for tally in tallies.values()]
    explored = sum(state in EXPLORED for state in states)
    trials = count(sum(tally["trials"] for tally in tallies.values()), "trial")
    if explored:
        yield f"{count(explored, 'test')} explored in {trials}: {parts(states, EXPLORED)}."
    else:
        yield "No test was explored."
    if explored < len(states):
        yield f"{count(len(states) - explored, 'test')} met no fault: {parts(states, NOT_EXPLORED)}."

    failed = {test: tally["failed_under_a_fault"] for test, tally in tallies.items() if tally["failed_under_a_fault"]}
    yield from listing(
        f"In {count(sum(failed.values()), 'trial')} a test failed under a fault, which claims unknown:",
        [f"{test}: {number}" for test, number in failed.items()],
    )
    yield from listing(
        "These pass as usual but fail in the sandbox, so nothing is known of them:",
        [f"{test}: see {tally['page']}" for test, tally in tallies.items() if tally["state"] == "sandbox-failed"],
    )
    yield from listing(
        "These writes had no known effect, and were not judged:",
        [f"{test}: {write}" for test, tally in tallies.items() for write in tally["unjudged"]],
    )
    noted = [tally for tally in tallies.values() if tally["state"] in ("holds", "no-operation", "no-effect")]
    yield from listing("Notes:", sorted({note for tally in noted for note in tally["notes"]}))


def parts(states: list[str], words: dict[str, str]) -> str:
    return ", ".join(f"{states.count(state)} {word}" for state, word in words.items() if state in states)


def listing(heading: str, entries: list[str]) -> Iterator[str]:
    if entries:
        yield heading
    for entry in entries[:MOST_LISTED]:
        yield f"  {entry}"
    if len(entries) > MOST_LISTED:
        yield f"  ... and {len(entries) - MOST_LISTED} more"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")
