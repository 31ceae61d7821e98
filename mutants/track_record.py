"""Which tests caught which mutants, and how long each takes. It is a cache, which audits that run at once share."""

import json
import math
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MARK = "changed by cargo-mutants"
# The chance that a test of which nothing is known catches a mutant, and how much evidence that guess is worth.
PRIOR, PRIOR_WEIGHT = 0.15, 0.3
BUILD_SECONDS = 2.5
START_SECONDS = 0.02


@dataclass
class Place:
    file: str
    line: int

    @staticmethod
    def of_mutant(sources: Path) -> "Place | None":
        for path in sources.rglob("*.rs"):
            before, mark, _ = path.read_text(encoding="utf-8").partition(MARK)
            if mark:
                return Place(str(path), before.count("\n") + 1)
        return None

    def closeness(self, other: "Place") -> float:
        return 0.05 + 1 / (1 + abs(self.line - other.line) / 4) if self.file == other.file else 0.003


class TrackRecord:
    def __init__(self, sources: Path, place: Place | None) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.path = cache / "atmostonce-tools" / "track-record-1" / f"{'-'.join(sources.parts)}.jsonl"
        self.place = place
        self.news: dict[str, Any] = {"place": place and vars(place), "tests": {}, "took": {}, "caught": {}}
        self.tests: dict[str, list[str]] = {}
        self.took: dict[str, tuple[float, float]] = {}
        self.catches: dict[str, float] = defaultdict(float)
        self.tries: dict[str, float] = defaultdict(float)
        for line in self.path.read_text(encoding="utf-8").splitlines() if self.path.exists() else []:
            try:
                self.learn(json.loads(line))
            except json.JSONDecodeError:
                continue  # An audit was killed as it wrote.

    def learn(self, entry: dict[str, Any]) -> None:
        self.tests |= entry["tests"]
        self.took |= entry["took"]
        # A survivor says nothing about which test to try first.
        if self.place and entry["place"] and any(entry["caught"].values()):
            weight = self.place.closeness(Place(**entry["place"]))
            for name, caught in entry["caught"].items():
                self.tries[name] += weight
                self.catches[name] += weight * caught

    def chance(self, name: str) -> float:
        return (self.catches[name] + PRIOR * PRIOR_WEIGHT) / (self.tries[name] + PRIOR_WEIGHT)

    def cost(self, name: str) -> float:
        """Waiting is cheaper than computing, since other shards have the cores meanwhile."""
        wall, cpu = self.took.get(name, (1, 1))
        return START_SECONDS + cpu + wall / 4

    def promise_of_test(self, name: str) -> float:
        return self.chance(name) / self.cost(name)

    def promise_of_target(self, target: str) -> float:
        """The best chance per second of building it and running its first few tests."""
        if self.place is None or target not in self.tests:
            return math.inf
        best, missed, cost = 0.0, 1.0, BUILD_SECONDS
        for name in sorted(self.tests[target], key=self.promise_of_test, reverse=True)[:3]:
            missed, cost = missed * (1 - self.chance(name)), cost + missed * self.cost(name)
            best = max(best, (1 - missed) / cost)
        return best

    def patience_with(self, name: str) -> float:
        return 1 + 3 * self.took[name][0] if self.place and name in self.took else math.inf

    def note_target(self, target: str, names: list[str]) -> None:
        if self.tests.get(target) != names:
            self.news["tests"][target] = names

    def note_pass(self, name: str, wall: float, cpu: float) -> None:
        if self.place:
            self.news["caught"][name] = False
        else:
            self.news["took"][name] = (round(wall, 3), round(cpu, 3))

    def note_catch(self, name: str) -> None:
        self.news["caught"][name] = True

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(self.news).encode() + b"\n")
