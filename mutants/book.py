"""`reports/mutants.json`: the verdicts on each source file's mutants, so that they can be audited a few at a time."""

import hashlib
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

FORMAT = 2


def by_file(names: list[str]) -> dict[str, list[str]]:
    files = defaultdict(list)
    for name in names:
        files[name.partition(":")[0]].append(name)
    return dict(files)


class Book:
    def __init__(self, root: Path, mutants: list[str]) -> None:
        """`mutants` are the names of all that there are. A file's entry lapses when the file changes."""
        self.root, self.path, self.mutants = root, root / "reports" / "mutants.json", by_file(mutants)
        stored: Any = json.loads(self.path.read_bytes()) if self.path.exists() else {"format": FORMAT, "files": {}}
        if stored["format"] != FORMAT:
            sys.exit(f"{self.path} is format {stored['format']}, and this script reads {FORMAT}")
        self.entries: dict[str, Any] = {
            file: entry
            for file, entry in stored["files"].items()
            if file in self.mutants and entry["sha256"] == self.digest(file)
        }

    def digest(self, file: str) -> str:
        """The names count too: a mutant that a newer cargo-mutants adds must not pass for caught."""
        names = "\n".join(sorted(self.mutants[file]))
        return hashlib.sha256((self.root / file).read_bytes() + names.encode()).hexdigest()[:16]

    def counts(self, file: str) -> Counter[str]:
        """How many of a file's mutants have each verdict."""
        if file not in self.entries:
            return Counter({"not run": len(self.mutants[file])})
        counts = Counter(self.entries[file]["at_large"].values())
        counts["invalid"] = self.entries[file]["invalid"]
        counts["caught"] = len(self.mutants[file]) - counts.total()
        return counts

    def at_large(self) -> list[str]:
        """The viable mutants that were run and not caught."""
        return [name for entry in self.entries.values() for name in entry["at_large"]]

    def enter(self, news: dict[str, str], commit: str) -> None:
        """Stores verdicts, by name. Those on all of a file's mutants make its entry, and fewer can only amend it."""
        for file, names in self.mutants.items():
            verdicts = {name: news[name] for name in names if name in news}
            if len(verdicts) == len(names):
                at_large = dict.fromkeys(names, "not run")
                self.entries[file] = {"commits": [], "sha256": self.digest(file), "invalid": 0, "at_large": at_large}
            if verdicts and file in self.entries:
                amend(self.entries[file], verdicts, commit)
        files = ",\n".join(f"{json.dumps(file)}: {json.dumps(entry)}" for file, entry in sorted(self.entries.items()))
        self.path.write_text(f'{{"format": {FORMAT}, "files": {{\n{files}\n}}}}\n', encoding="utf-8")


def amend(entry: dict[str, Any], verdicts: dict[str, str], commit: str) -> None:
    """Only a mutant that was at large adds to the invalid ones: any other may be counted there already."""
    entry["commits"] = list(dict.fromkeys([*entry["commits"], commit]))
    entry["invalid"] += sum(verdict == "invalid" and name in entry["at_large"] for name, verdict in verdicts.items())
    latest = entry["at_large"] | verdicts
    entry["at_large"] = {name: verdict for name, verdict in latest.items() if verdict not in ("caught", "invalid")}
