"""Two KCs are one skill: merging them predicts held-out students better."""

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import (
    ORDER_ACROSS_KCS,
    PRACTISED_KCS,
    Detector,
    Results,
)
from beadtrace.auditing.detectors.edit_findings import (
    edit_search,
    follow_bars,
    gain_from,
    in_whole_workspace,
)
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested
from beadtrace.auditing.edits.search import MOST_PAIRED_KCS


def find(context: Context, _: tuple[()]) -> Results:
    search = context.shared(edit_search)
    if len(search.practised) > MOST_PAIRED_KCS:
        yield NotAssessed(f"Only the {MOST_PAIRED_KCS:,} most practised KCs were compared.")
    yield Tested(len(search.paired))
    for merge in search.merges:
        first, second = merge.edit.kcs
        edit, steps = in_whole_workspace(context, merge.edit)
        sides = "on the other KC", "on the same KC"
        yield Finding(
            kc=first,
            related_kc=second,
            p_value=merge.p_value,
            evidence=f"Practice and results on “{first}” carry over to “{second}” as if they were "
            f"one skill. Traced as one, their {len(merge.rows):,} attempts are predicted better, "
            "beyond item difficulty and ability.",
            action=f"Merge “{first}” and “{second}” into one KC.",
            gain=gain_from(context, merge.verdict, waived=second),
            benefit="Students would prove the skill once, not twice.",
            steps=steps,
            edit=edit,
            measure="Error rate",
            bars=follow_bars(search.answers, merge.rows, search.kcs[second], *sides),
        )


DETECTOR = Detector(
    kind="duplicate_kc",
    title="Two KCs are one skill",
    needs=(PRACTISED_KCS, ORDER_ACROSS_KCS),
    thresholds=(),  # It reports what the search for edits finds.
    find=find,
    one_fix=True,
)
