"""The list of log formats, in the order in which they are tried."""

from collections.abc import Sequence
from functools import lru_cache, partial

from beadtrace.logs.formats import datashop, ednet, open_edx, quiz_reports, sequences, xapi
from beadtrace.logs.formats.base import NATIVE_ROLES, OUTCOMES, Format, roles
from beadtrace.logs.formats.quiz_tables import MATRIX, WIDE, questions_among
from beadtrace.logs.options import Options

NATIVE = Format("native", NATIVE_ROLES, levels=("course", "module", "unit", "section"))

_ASSISTMENTS = roles(student="user_id", workspace="sequence_id", problem="problem_id")
_ASSISTMENTS |= roles(seconds="ms_first_response", hints="hint_count", answer="answer_text")
_ASSISTMENTS |= roles(original="original")
_prepared = partial(Format, prepared=True, milliseconds=True)
_RESEARCH_DATA = (
    _prepared(
        "assistments-2009",
        _ASSISTMENTS | roles(order="order_id"),
        marks=("order_id", "skill_id"),
        kc_models=("skill_id", "skill_name"),
        kc_separator="_",
        order_is_id=True,
    ),
    _prepared(
        "assistments-2012",
        _ASSISTMENTS | roles(time="start_time", view="problem_log_id|problemlogid"),
        marks=("problem_log_id|problemlogid", "start_time", "problem_id"),
        kc_models=("skill_id", "skill"),
    ),
    Format(
        "assistments-2017",
        roles(
            student="studentId|ITEST_id", workspace="assignmentId", problem="problemId", kc="skill"
        )
        | roles(time="startTime", seconds="timeTaken", hinted="hint", original="original"),
        marks=("startTime", "problemId", "assignmentId", "skill"),
        no_kc=("noskill",),
        actions=True,
    ),
    Format(
        "gervet",
        roles(student="user_id", kc="skill_id", problem="item_id", time="timestamp"),
        marks=("item_id", "skill_id"),
        timed=False,
        prepared=True,
    ),
    Format(
        "pybkt",
        _ASSISTMENTS
        | roles(kc="skill_name", workspace="workspace|sequence_id", order="order_id|order|log_id")
        | roles(problem=f"problem_id|{NATIVE_ROLES['problem']}", step="step"),
        marks=("skill_name",),
        outcomes={**OUTCOMES, "-1": None},
        milliseconds=True,
    ),
    # Where a log names its questions and has no KCs, their sets group them as KCs would.
    Format(
        "question-sets",
        NATIVE_ROLES
        | roles(
            student="user_id", kc="kcs|kc|sequence_id", order="order|log_id", view="view|log_id"
        ),
        marks=("sequence_id", NATIVE_ROLES["problem"]),
        prepared=True,
    ),
    Format(
        "assistments-2015",
        _ASSISTMENTS | roles(order="log_id", kc="sequence_id"),
        marks=("log_id", "sequence_id"),
        note="This format has no KCs, so each problem set stands in for one.",
    ),
)

_EVERY = [NATIVE, *datashop.FORMATS, *_RESEARCH_DATA, ednet.FORMAT, xapi.FORMAT, open_edx.FORMAT]
_EVERY += [*sequences.FORMATS, sequences.HMM_SCALABLE, *quiz_reports.FORMATS, WIDE, MATRIX]
FORMATS = {format.name: format for format in _EVERY}


def recognise(header: Sequence[str], options: Options) -> Format | None:
    """Return the `Format` that a header belongs to, or None.

    With the option `questions`, it is `wide` if a column matches, and otherwise None. An unknown
    header is also `wide` if the content has an answer key for one of its columns.
    """
    if len(header) < 2 or options.questions:
        return WIDE if header[1:] and questions_among(header, options.questions) else None
    keyed = () if options.content is None else options.content.drop_nulls("key")["problem"]
    return _recognise(tuple(header)) or (WIDE if set(keyed) & set(header) else None)


@lru_cache(maxsize=256)  # A folder can hold 800,000 files with one header.
def _recognise(header: tuple[str, ...]) -> Format | None:
    return next((format for format in FORMATS.values() if format.fits(header)), None)
