"""What findings, steps and KCs are called: by the content file's names, where it has any."""

from collections.abc import Sequence

import polars as pl

from beadtrace.auditing.detectors.effect import Kind
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.tables import Row
from beadtrace.pages.words import listed

_LONGEST_QUOTE = 70

TITLES = {
    Kind.WRONG_KEY: "The answer key looks wrong",
    Kind.CHANGED_STEP: "Errors jumped on a date",
    Kind.NEVER_RIGHT: "Nobody gets it right",
    Kind.MARKED_WRONG: "A right answer is marked wrong",
    Kind.GAMING: "Students game the system",
    Kind.UNFAIR_STEP: "Harder for one group",
    Kind.WEAK_STEP: "Able students do no better",
    Kind.COMMON_ERROR: "Many students give the same wrong answer",
    Kind.PREDICTABLE_STEP: "An earlier step gives the answer away",
    Kind.DOUBLE_CREDIT: "Two KCs take credit for the same steps",
    Kind.MERGED_KC: "One KC hides different skills",
    Kind.DUPLICATE_KC: "Two KCs are one skill",
    Kind.HARD_STEP: "Far harder than its neighbours",
    Kind.TOO_HARD: "Too hard",
    Kind.WHEEL_SPINNING: "Students get stuck",
    Kind.NO_LEARNING: "Practice barely helps",
    Kind.UNMAPPED_STEPS: "Steps count toward no KC",
    Kind.DEGENERATE_FIT: "The parameters are not credible",
    Kind.OVER_PRACTICE: "Practice goes on after mastery",
    Kind.TOO_EASY: "Too easy",
    Kind.LOW_MASTERY: "Many students leave without mastery",
}

StepKey = Sequence[str | None]
"""A step's problem and its own name."""


def quoted(text: str) -> str:
    """Put a text in quotation marks, on one line, and cut it short if it is over 70 characters."""
    line = " ".join(text.split())
    return f"“{line}”" if len(line) <= _LONGEST_QUOTE else f"“{line[:_LONGEST_QUOTE]}…”"


class Names:
    """Puts steps, KCs and findings into the words that a reader knows them by."""

    def __init__(self, content: pl.DataFrame) -> None:
        """Take the names from `content`, the audit's table of what the content file said."""
        self._described = {row[:4]: row[4:] for row in content.iter_rows()}

    def about(
        self,
        workspace: str,
        problem: str | None = None,
        step: str | None = None,
        kc: str | None = None,
    ) -> dict[str, str | None]:
        """Look up the `name`, `text` and `url` that the content file gives a step or a KC.

        Returns a dict with those three keys. The KC is used only if no problem or step is given.
        What the file does not say is None.
        """
        key = workspace, problem, step, kc if problem is None and step is None else None
        found = self._described.get(key, (None, None, None))
        return dict(zip(("name", "text", "url"), found, strict=True))

    def kc(self, workspace: str, kc: str) -> str:
        name = self.about(workspace, kc=kc)["name"]
        return f"skill {kc}" if name is None and kc.isdigit() else f"“{name or kc}”"

    def step(self, workspace: str, step: StepKey) -> str:
        about = self.about(workspace, *step)
        name = about["name"] or str(StepName(*step))
        label = f"question {name}" if name.isdigit() else quoted(name)
        text = None if about["name"] else about["text"]
        return f"{label} ({quoted(text)})" if text else label

    def steps(self, workspace: str, steps: Sequence[StepKey]) -> str:
        return listed([self.step(workspace, step) for step in steps])

    def subject(self, finding: dict[str, str | None]) -> str:
        """Name the step or KCs that a finding is about. Return "" for a whole workspace."""
        workspace, step = finding["workspace"] or "", (finding["problem"], finding["step"])
        if any(step):
            return self.step(workspace, step)
        kcs = filter(None, (finding["kc"], finding["related_kc"]))
        return listed([self.kc(workspace, kc) for kc in kcs])

    def titled(self, finding: Row) -> Row:
        """Return a copy of a finding with the words to display it by.

        They are its `title`, its `subject` (the step or KC in words), and that subject's `name`,
        `text` and `url` from the content file.
        """
        about = self.about(*(finding[name] for name in ("workspace", "problem", "step", "kc")))
        words = {"title": TITLES[finding["kind"]], "subject": self.subject(finding)}
        return finding | about | words
