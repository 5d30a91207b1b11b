"""Put a study's results into sentences, for both the page and the terminal."""

from typing import NamedTuple

from beadtrace.evaluation.arms import MOST_ARMS
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.pages.words import count, fixed, listed, percent, plural, points, roughly, signed
from beadtrace.study.analysis import Study
from beadtrace.study.curves.comparison import FEWEST_ANSWERS, CurveComparison
from beadtrace.study.misfit import BIAS_THAT_MATTERS
from beadtrace.study.ratings import FEWEST_RATINGS, WIDEST_INTERVAL, RatingAgreement
from beadtrace.study.trial import FEWEST_IN_AN_ARM, ArmComparison, TrialResult

FAMILY_NAMES = {
    "hill": "Hill",
    "power": "Power",
    "exponential": "Exponential",
    "all-or-none": "All-or-none",
    "flat": "No learning",
}
_SHAPES = {
    "hill": "Hill curves (slow, fast, then slow)",
    "power": "power curves (fast at first, with a long tail)",
    "exponential": "exponential curves (the same share of what is left, each time)",
    "all-or-none": "all-or-none learning (one jump)",
}


class StudyAnswer(NamedTuple):
    """One question and its answer. `settled` is False where more data is needed to be sure."""

    question: str
    settled: bool
    text: str


def answers(study: Study) -> dict[str, StudyAnswer]:
    """Answer a study's four questions in sentences, as a dict from topic to `StudyAnswer`.

    The topics are the shape of learning (`curves`), the `trial`'s result, `agreement` with the
    teacher, and the model's `failures`.
    """
    curves, ratings = _describe_curves(study.curves), _describe_ratings(study.agreement)
    return {
        "curves": StudyAnswer("Do students follow Hill curves?", *curves),
        "trial": StudyAnswer("Did adaptive practice speed up mastery?", *_describe_trials(study)),
        "agreement": StudyAnswer("Do the estimates agree with the teacher?", *ratings),
        "failures": StudyAnswer("Where does the model fail?", *_describe_misfit(study)),
    }


def _describe_curves(curves: CurveComparison) -> tuple[bool, str]:
    """Say which family of curves predicts best, and which others cannot be ruled out.

    Returns whether it is settled if students follow Hill curves, and the text.
    """
    if curves.nearly_one_outcome:
        return False, (
            "Every answer, or nearly every one, has the same outcome, so there is no learning "
            "curve to see."
        )
    if not curves.standings:
        return False, (
            f"Too little data: {plural(curves.students, 'student')} practised a KC more than "
            f"once, in {plural(curves.answers, 'answer')}. A comparison needs at least "
            f"{FEWEST_STUDENTS} students and {FEWEST_ANSWERS} answers."
        )
    if curves.best is None:
        return False, (
            "No curve predicts clearly better than no learning at all, so none can be chosen. "
            "More students, or longer practice on each KC, may show one."
        )
    if not curves.rivals:
        opening = "Yes" if curves.best == "hill" else "No"
        return True, f"{opening}. Held-out students are predicted best by {_SHAPES[curves.best]}."
    rivals = listed(["Hill" if rival == "hill" else rival for rival in curves.rivals])
    hill_is_out = "hill" not in (curves.best, *curves.rivals)
    needed = curves.students_needed or 0
    outlook = (
        "They predict so nearly alike that no practical number of students would part them."
        if needed > 100 * curves.students
        else f"If the present difference is real, about {roughly(needed)} students would settle it."
    )
    if len(curves.rivals) == len(_SHAPES) - 1:
        return False, f"Not settled. Students learn, but no family of curves stands out. {outlook}"
    return hill_is_out, (
        f"{'No' if hill_is_out else 'Not settled'}. The best account is {_SHAPES[curves.best]}, "
        f"but {rivals} cannot be ruled out. {outlook}"
    )


def _describe_trials(study: Study) -> tuple[bool, str]:
    """Put each trial's result into sentences, numbered if there are several trials.

    Returns whether all are settled, and the text.
    """
    if not study.earlier_trials:
        return _describe_trial(study.trial)
    trials = *study.earlier_trials, study.trial
    judged = {trial.number: _describe_trial(trial) for trial in trials}
    text = " ".join(f"Trial {number}: {words}" for number, (_, words) in judged.items())
    return all(settled for settled, _ in judged.values()), text


def _describe_trial(trial: TrialResult) -> tuple[bool, str]:
    """Say how each arm did against the control, or why the arms cannot be compared.

    Returns whether the result is settled, and the text.
    """
    if not trial.arms:
        return False, "The log holds no trial: that takes an arm column."
    if not 2 <= len(trial.arms) <= MOST_ARMS:
        return False, (
            f"There is no trial to judge: the log has {plural(len(trial.arms), 'arm')}. "
            f"A trial needs an arm column that sorts the students into 2 to {MOST_ARMS} groups."
        )
    if not trial.comparisons:
        return False, (
            "The arms cannot be compared: the log has no probes and no status column, and no "
            "mastery rule predicts where students stop."
        )
    # Probes are the same for every arm, so they decide the answer if there are enough of them.
    judged = [one for one in trial.comparisons if one.difference is not None]
    if not judged:
        return False, (
            f"Too little data. Each arm needs at least {FEWEST_IN_AN_ARM} students who have taken "
            "a probe or mastered a workspace"
            + (", in at least two classes." if trial.whole_classes else ".")
        )
    leading = [one for one in judged if one.measure == judged[0].measure]
    shown = [one for one in judged if one in leading or one.verdict != "unclear"]
    return all(one.verdict != "unclear" for one in leading), " ".join(map(_arm_sentence, shown))


def _arm_sentence(one: ArmComparison) -> str:
    """Write one arm's verdict on one measure, with the difference and its interval."""
    if one.measure == "probe_accuracy":
        size = f"{points(one.difference)} points on the probes "
        size += f"({points(one.low)} to {points(one.high)})"
        matters = f"{100 * (one.effect_that_matters or 0):.0f} points"
    else:
        size = f"{signed(one.difference, 1)} attempts for each workspace mastered "
        size += f"({signed(one.low, 1)} to {signed(one.high, 1)})"
        matters = f"{fixed(one.effect_that_matters, 1)} attempts"
    arm, control = f"“{one.arm}”", f"“{one.control}”"
    if one.verdict == "alike":
        return f"{arm} and {control} differ by under {matters}: {size}."
    if one.verdict == "unclear":
        return (
            f"Not settled for {arm} against {control}: {size}. To detect {matters} would take "
            f"about {count(one.students_needed)} students; there are {count(one.students)}."
        )
    return f"{arm} did {one.verdict} than {control}: {size}."


def _describe_ratings(agreement: RatingAgreement) -> tuple[bool, str]:
    """Say how closely the tutor's estimates follow the teacher's ratings.

    Returns whether that is settled, and the text.
    """
    if not agreement.ratings:
        return False, "There are no teacher's ratings to compare with."
    if agreement.low is None or agreement.high is None:
        return False, (
            f"Too little data: {plural(agreement.ratings, 'rating')} of "
            f"{plural(agreement.students, 'student')}. It takes at least {FEWEST_RATINGS} ratings "
            f"of {FEWEST_STUDENTS} students, not all alike."
        )
    if agreement.low > 0:
        verdict = "Yes, closely" if agreement.low >= 0.6 else "Yes, at least in part"
    else:
        verdict = "No, they run opposite" if agreement.high < 0 else "No agreement is shown"
    text = (
        f"{verdict}: the rank correlation is {fixed(agreement.correlation, 2)} "
        f"({fixed(agreement.low, 2)} to {fixed(agreement.high, 2)})."
    )
    if agreement.students_needed:
        text += (
            f" Ratings of about {count(agreement.students_needed)} students would narrow it to "
            f"±{WIDEST_INTERVAL / 2}."
        )
    return agreement.low > 0 or agreement.high < 0 or not agreement.students_needed, text


def _describe_misfit(study: Study) -> tuple[bool, str]:
    """Say in sentences where the student model fails: its bias, misjudged KCs and error patterns.

    Returns whether there were enough data, and the text.
    """
    calibration = study.calibration
    if calibration.bias is None:
        return False, (
            f"Too little data: it takes at least {FEWEST_STUDENTS} students, with a few answers "
            f"each, and there are {count(study.students)}."
        )
    bias, low, high = (calibration.bias[name] for name in ("bias", "low", "high"))
    size = f"{points(bias)} points, {points(low)} to {points(high)}"
    if (low > 0 or high < 0) and abs(bias) >= BIAS_THAT_MATTERS / 10:
        degree = "" if abs(bias) >= BIAS_THAT_MATTERS else "slightly "
        way = "better" if bias > 0 else "worse"
        sentences = [f"Students do {degree}{way} than it predicts ({size})."]
    else:
        sentences = [f"Overall it shows no bias ({size})."]
    if calibration.kcs_judged:
        sentences.append(
            f"It clearly misjudges {calibration.kcs_misjudged or 'none'} of the "
            f"{plural(calibration.kcs_judged, 'KC')} with enough data."
        )
    if study.cascades.found:
        sentences.append(
            "A weak start on a basic skill foretells failures that it does not expect."
        )
    if study.error_patterns.overall:
        share = percent(study.error_patterns.overall["share"])
        sentences.append(f"{share} of wrong answers follow a known pattern.")
    if study.bypasses.overall:
        share = percent(study.bypasses.overall["share"])
        sentences.append(f"{share} of watched right answers bypassed the technique.")
    return True, " ".join(sentences)
