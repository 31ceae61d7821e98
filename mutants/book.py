"""`reports/mutants.json`: the verdicts on each source file's mutants, so that files can be audited a few at a time."""

import hashlib
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

FORMAT = 1


def without_place(name: str) -> str:
    """A mutant's name, less what changes when lines are added above it."""
    return re.sub(r":\d+:\d+:", ":", name, count=1)


class Book:
    def __init__(self, root: Path, selections: list[list[str]]) -> None:
        """Each selection is options of cargo-mutants. A file's entry lapses when the file changes."""
        self.root, self.path = root, root / "reports" / "mutants.json"
        lists = (subprocess.check_output(["cargo", "mutants", "--list", *args], cwd=root) for args in selections)
        self.mutants = Counter(name.partition(":")[0] for names in lists for name in names.decode().splitlines())
        stored: Any = json.loads(self.path.read_bytes()) if self.path.exists() else {"format": FORMAT, "files": {}}
        if stored["format"] != FORMAT:
            sys.exit(f"{self.path} is format {stored['format']}, and this script reads {FORMAT}")
        self.entries: dict[str, Any] = {
            file: entry
            for file, entry in stored["files"].items()
            if file in self.mutants and entry["sha256"] == self.digest(file)
        }

    def digest(self, file: str) -> str:
        return hashlib.sha256((self.root / file).read_bytes()).hexdigest()[:16]

    def enter(self, judged: list[dict[str, Any]], commit: str) -> None:
        """Stores the verdicts of those files whose mutants have all been judged."""
        by_file = defaultdict(list)
        for mutant in judged:
            by_file[mutant["change"]["file"]].append(mutant)
        for file, mutants in by_file.items():
            if len(mutants) == self.mutants[file]:
                at_large = (each["name"] for each in mutants if each["verdict"] not in ("caught", "invalid"))
                self.entries[file] = {
                    "commit": commit,
                    "sha256": self.digest(file),
                    "verdicts": Counter(each["verdict"] for each in mutants),
                    "at_large": sorted(map(without_place, at_large)),
                }
        lines = (f"{json.dumps(file)}: {json.dumps(entry)}" for file, entry in sorted(self.entries.items()))
        files = ",\n".join(lines)
        self.path.write_text(f'{{"format": {FORMAT}, "files": {{\n{files}\n}}}}\n', encoding="utf-8")
