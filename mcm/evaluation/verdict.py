"""The verdict on a mapping: one word, which follows from checks that need no true pairs."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

Word = Literal["trust", "check", "reject"]

MEANINGS: dict[Word, str] = {  # from the best to the worst
    "trust": "The mapping passed every check that needs no true pairs.",
    "check": "The mapping may be right, but the data do not show that it is.",
    "reject": "The mapping is probably wrong, or only one guess among several.",
}
_WHEN_TRUSTED = (
    "Apply it. A few true pairs, as --config.data.pairs_a and pairs_b, would test what was assumed."
)


class Check(NamedTuple):
    """One piece of evidence, the best verdict that it allows, and what would mend a failure."""

    word: Word
    finding: str
    step: str = ""


class Verdict(NamedTuple):
    """`reasons` are the failed checks' findings, gravest first, or if none failed those of all."""

    word: Word
    reasons: tuple[str, ...]
    next_step: str
    assumptions: tuple[str, ...] = ()

    def fields(self) -> dict[str, Any]:
        """As summary.json and verdict.json hold it."""
        lists = {"reasons": list(self.reasons), "assumptions": list(self.assumptions)}
        return {"verdict": self.word, "next_step": self.next_step} | lists

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Verdict":
        if fields["verdict"] not in MEANINGS:
            raise ValueError(f"{fields['verdict']!r} is no verdict.")
        reasons, assumptions = tuple(fields["reasons"]), tuple(fields["assumptions"])
        return cls(fields["verdict"], reasons, fields["next_step"], assumptions)

    def text(self, *, brief: bool = False) -> str:
        """If `brief`, a trusted mapping takes one line."""
        lines = [f"Verdict: {self.word}. {MEANINGS[self.word]}"]
        if brief and self.word == "trust":
            return lines[0]
        bullet = "  - " if self.word == "trust" else "  Warning: "
        lines += [bullet + reason for reason in self.reasons]
        lines += [f"  Assumed: {assumption}" for assumption in self.assumptions if not brief]
        return "\n".join([*lines, f"Next step: {self.next_step}"])


UNJUDGED = Verdict(
    "check",
    ("Not judged: only a run's final mapping, from A to B, has a verdict of its own.",),
    "Look at some outputs. To have the way back judged, train with the sides swapped. To have a "
    "run of an earlier version judged, repeat its command.",
)


def decide(checks: Iterable[Check], assumptions: Iterable[str] = ()) -> Verdict:
    """The worst check decides. Among equals the first gives the step, so put causes first."""
    ranked = sorted(dict.fromkeys(checks), key=lambda check: -list(MEANINGS).index(check.word))
    failed = [check for check in ranked if check.word != "trust"]
    reasons = tuple(check.finding for check in failed or ranked)
    step = failed[0].step if failed else _WHEN_TRUSTED
    return Verdict(ranked[0].word, reasons, step, tuple(assumptions))
