#!/usr/bin/env python3
"""Writes the page in reports/ for an audit, of the named guards or of cargo-mutants' mutants."""

import argparse
import json
import re
import subprocess
import sys
import tomllib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from book import Book

ROOT = Path(__file__).resolve().parent.parent
REASONS = "mutants/survivors.toml"
LEAST_CAUGHT = 0.95
STOPPED = "the audit was stopped"
CATCHERS = {"exploration": "exploration", "case": "a pinned case", "test": "a test"}

Guard = dict[str, Any]


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def guards_page(guards: list[Guard]) -> tuple[str, list[str]]:
    """Returns the page's body, and what is wrong."""
    caught_by = Counter(guard["caught_by"] for guard in guards if guard["verdict"] == "caught")
    shares = ", ".join(f"{caught_by[key]} by {words}" for key, words in CATCHERS.items())
    rows = []
    for guard in guards:
        plan = "; ".join(guard["faults"]) or "no fault"
        evidence = guard["witness"] if guard["caught_by"] == "test" else f"{guard['check']}: `{plan}`"
        rows.append([guard["name"], CATCHERS.get(guard["caught_by"], f"**{guard['verdict']}**"), evidence or ""])
    body = f"{caught_by.total()} of {len(guards)} are caught: {shares}.\n\n"
    wrong = [f"{guard['verdict']}: {guard['name']}" for guard in guards if guard["verdict"] != "caught"]
    return body + table(["Guard", "Caught by", "Check and plan, or test"], rows), wrong


def list_mutants(selections: list[list[str]]) -> list[str]:
    """Each selection is options of cargo-mutants."""
    lists = (subprocess.check_output(["cargo", "mutants", "--list", *args], cwd=ROOT, text=True) for args in selections)
    return [name for names in lists for name in names.splitlines()]


def without_place(name: str) -> str:
    """A mutant's name, less what changes when lines are added above it."""
    return re.sub(r":\d+:\d+:", ":", name, count=1)


def mutants_page(book: Book, reasons: str) -> tuple[str, list[str]]:
    """Returns the page's body, and what is wrong."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    commits: dict[str, set[str]] = defaultdict(set)
    for file in book.mutants:
        package = f"`{file.partition('/src/')[0]}`"
        counts[package].update(book.counts(file))
        commits[package].update(book.entries.get(file, {}).get("commits", []))
    counts["All"] = total = sum(counts.values(), Counter())
    verdicts = ["not run", "invalid", "caught", "survived", "timeout", "inconclusive"]
    rows = [
        [
            name,
            str(count.total()),
            *(str(count[each]) for each in verdicts),
            percent(count),
            ", ".join(sorted(commits[name])),
        ]
        for name, count in counts.items()
    ]
    body = table(["Package", "Mutants", *map(str.capitalize, verdicts), "Caught, of the viable", "Commit"], rows)
    body += f"\nEach viable mutant that was run and not caught has its reason in [`{REASONS}`](../{REASONS}).\n"

    groups = tomllib.loads(reasons).get("survivors", [])
    explained = Counter(name for group in groups for name in group["mutants"])
    at_large = Counter(map(without_place, book.at_large()))
    wrong = [f"{REASONS} has no reason for {name}" for name in at_large - explained]
    wrong += [f"{REASONS} has a needless reason for {name}" for name in explained - at_large]
    if total["caught"] < LEAST_CAUGHT * viable(total):
        wrong.append(f"less than {LEAST_CAUGHT:.0%} of the viable mutants are caught")
    if due := [file for file in book.mutants if file not in book.entries]:
        wrong.append("some files have no results; run: just mutants " + " ".join(f"--only {file}" for file in due))
    return body, wrong


def viable(count: Counter[str]) -> int:
    return count.total() - count["invalid"] - count["not run"]


def percent(count: Counter[str]) -> str:
    return f"{count['caught'] * 1000 // viable(count) / 10}%" if viable(count) else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "audits", nargs="+", type=Path, help="audit.json files; a later verdict replaces an earlier one"
    )
    try:
        audits = [json.loads(path.read_text(encoding="utf-8")) for path in parser.parse_args().audits]
    except (OSError, json.JSONDecodeError) as error:
        parser.error(f"cannot read an audit.json: {error}")
    judged = (guard for audit in audits for guard in audit["guards"] if not guard["message"].startswith(STOPPED))
    latest = {guard["name"]: guard for guard in judged}
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    plan = tomllib.loads((ROOT / "mutants/guards.toml").read_text(encoding="utf-8"))
    (ROOT / "reports").mkdir(exist_ok=True)
    if version := audits[0]["cargo_mutants"]:
        book = Book(ROOT, list_mutants([each["args"] for each in plan["mutants"]]))
        book.enter({name: mutant["verdict"] for name, mutant in latest.items()}, commit)
        page, title, source = "mutants", "Generated mutants", f"`just mutants`, with cargo-mutants {version}"
        body, wrong = mutants_page(book, (ROOT / REASONS).read_text(encoding="utf-8"))
    else:
        names = [guard["name"] for guard in plan["guard"]]
        if missing := [name for name in names if name not in latest]:
            sys.exit(f"reports/guards.md is left as it is, since {len(missing)} guards were not audited")
        page, title, source = "guards", "Named guards", f"`just audit` at commit {commit}"
        body, wrong = guards_page([latest[name] for name in names])
    head = f"# {title}\n\nFrom {source}. See [the method](../docs/audits.md#this-repositorys-audits)."
    (ROOT / "reports" / f"{page}.md").write_text(f"{head}\n\n{body}", encoding="utf-8")
    for line in wrong:
        print(line, file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
