"""The book of verdicts, and the page that is made of it."""

import tempfile
import unittest
from pathlib import Path

from book import Book
from results import mutants_page

NAMES = [f"pay/src/a.rs:{line}:1: replace f{line} with ()" for line in range(1, 22)]
CAUGHT = dict.fromkeys(NAMES, "caught")
REASON = "[[survivors]]\nreason = 'same'\nmutants = ['pay/src/a.rs: replace f1 with ()']"


class Results(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.root / "reports").mkdir()
        (self.root / "pay/src").mkdir(parents=True)
        (self.root / "pay/src/a.rs").write_text("old")

    def wrong_after(self, news: dict[str, str], reasons: str = "", names: list[str] = NAMES) -> str:
        Book(self.root, names).enter(news, "abc")
        return "\n".join(mutants_page(Book(self.root, names), reasons)[1])

    def test_a_file_is_due_until_all_its_mutants_are_judged(self) -> None:
        self.assertIn("--only pay/src/a.rs", self.wrong_after({NAMES[0]: "caught"}))
        self.assertEqual(self.wrong_after(CAUGHT), "")

    def test_verdicts_lapse_when_the_file_changes(self) -> None:
        self.wrong_after(CAUGHT)
        (self.root / "pay/src/a.rs").write_text("new")
        self.assertIn("--only pay/src/a.rs", self.wrong_after({NAMES[0]: "caught"}))

    def test_a_new_kind_of_mutant_does_not_pass_for_caught(self) -> None:
        self.wrong_after(CAUGHT)
        self.assertIn("--only pay/src/a.rs", self.wrong_after({}, names=[*NAMES, "pay/src/a.rs:1:2: delete !"]))

    def test_a_survivor_needs_a_reason_until_a_later_audit_catches_it(self) -> None:
        self.assertIn("no reason for pay/src/a.rs: replace f1 ", self.wrong_after(CAUGHT | {NAMES[0]: "survived"}))
        self.assertEqual(self.wrong_after({}, REASON), "")
        self.assertIn("needless reason", self.wrong_after({NAMES[0]: "caught"}, REASON))

    def test_a_timeout_counts_against_the_share_and_an_invalid_mutant_does_not(self) -> None:
        news = CAUGHT | {NAMES[0]: "timeout", NAMES[1]: "invalid"}
        self.assertEqual(self.wrong_after(news, REASON), "")
        self.assertIn("less than 95%", self.wrong_after(news | {NAMES[2]: "invalid"}, REASON))

    def test_an_invalid_mutant_is_counted_once_however_often_it_is_run(self) -> None:
        self.wrong_after(CAUGHT | {NAMES[0]: "survived", NAMES[1]: "invalid"})
        for _ in range(2):
            self.wrong_after(dict.fromkeys(NAMES[:2], "invalid"))
            self.assertEqual(Book(self.root, NAMES).counts("pay/src/a.rs"), {"invalid": 2, "caught": 19})
