"""What is stored: people, decisions and raw events. Mastery is replayed, never stored."""

from __future__ import annotations

import secrets
import unicodedata
from datetime import datetime, timedelta
from uuid import uuid4

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from beadtrace.soroban import Calculation, Drill, Exam, calculations
from beadtrace.tutor import POLICIES, Curriculum

NAME_LENGTH = 60


def new_class_code() -> str:
    # No vowels, so it spells nothing, and no characters that look alike.
    return "".join(secrets.choice("BCDFGHJKMNPQRTVWXY34679") for _ in range(6))


def new_seed() -> int:
    return secrets.randbelow(2**31)


def policy_choices() -> list[tuple[str, str]]:
    return [(policy, policy) for policy in POLICIES]


def name_key(name: str) -> str:
    """Reduce a name to its form for comparing: no case, spacing, punctuation or Latin accents."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    return "".join(
        letter
        for letter in letters
        if unicodedata.category(letter)[0] not in "CPZ" and not "\u0300" <= letter <= "\u036f"
    )


class Classroom(models.Model):
    teacher = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    name = models.CharField("class name", max_length=NAME_LENGTH)
    code = models.CharField(max_length=6, unique=True, default=new_class_code)
    pseudonym = models.UUIDField(default=uuid4)
    confidence = models.PositiveSmallIntegerField(default=50, validators=[MaxValueValidator(100)])
    policy = models.CharField(max_length=30, choices=policy_choices, default="planner")
    session_length = models.PositiveSmallIntegerField(
        "problems in a session",
        default=15,
        validators=[MinValueValidator(6), MaxValueValidator(60)],
    )

    class Meta:
        ordering = ("name", "id")

    def __str__(self) -> str:
        return self.name


class Student(models.Model):
    classroom = models.ForeignKey(Classroom, models.CASCADE, related_name="students")
    name = models.CharField(max_length=NAME_LENGTH)
    key = models.TextField()
    pseudonym = models.UUIDField(default=uuid4, unique=True)
    secret_salt = models.UUIDField(default=uuid4)
    placed = models.BooleanField(default=False)
    reached = models.PositiveSmallIntegerField(default=1)
    unlocked = models.JSONField(default=list)
    locked = models.JSONField(default=list)
    assigned = models.JSONField(default=list)
    # The lessons done: skills, and topics of the beginning.
    introduced = models.JSONField(default=list)
    # How often the child has changed class. A transfer code holds for one value only.
    transfers = models.PositiveIntegerField(db_default=0, default=0)

    class Meta:
        ordering = ("key", "id")
        constraints = (models.UniqueConstraint("classroom", "key", name="one_name_per_class"),)

    @property
    def curriculum(self) -> Curriculum:
        return Curriculum(self.reached, tuple(self.unlocked), tuple(self.locked))

    @property
    def assigned_skills(self) -> list[str]:
        return [skill for skill in self.curriculum.skills if skill in self.assigned]

    @property
    def grade(self) -> int | None:
        """The best kyu grade that the child has passed here, or None. A lower number is better."""
        best: int | None = self.sittings.aggregate(best=models.Min("grade_passed"))["best"]
        return best

    @property
    def next_lesson(self) -> str | None:
        return next((s for s in self.curriculum.skills if s not in self.introduced), None)

    def latest_ratings(self) -> dict[str, int]:
        """Return a dict from each rated skill's id to the teacher's most recent rating of it."""
        return dict(self.ratings.order_by("id").values_list("skill", "rating"))

    def introduce(self, *lessons: str) -> None:
        """Record that the child has done these lessons."""
        self.introduced = sorted({*self.introduced, *lessons})
        self.save(update_fields=["introduced"])


class FormerName(models.Model):
    """A name that a child had in a class, so that an old list does not add them again."""

    classroom = models.ForeignKey(Classroom, models.CASCADE, related_name="former_names")
    student = models.ForeignKey(Student, models.CASCADE, related_name="former_names")
    key = models.TextField()


class SkillChange(models.Model):
    """A skill unlocked, assigned or unassigned for a whole class, kept so that it can be undone."""

    class Action(models.TextChoices):
        UNLOCK = "unlock", "Unlocked"
        ASSIGN = "assign", "Assigned"
        UNASSIGN = "unassign", "Unassigned"

    classroom = models.ForeignKey(Classroom, models.CASCADE, related_name="skill_changes")
    skill = models.CharField(max_length=40)
    action = models.CharField(max_length=12, choices=Action)
    # For each child's id and each of their lists of skills: what was added, and what removed.
    changes = models.JSONField()
    time = models.DateTimeField(default=timezone.now)


class Trial(models.Model):
    # The answers of a child who has moved on keep their arm even if the class is deleted.
    classroom = models.ForeignKey(Classroom, models.SET_NULL, null=True, related_name="trials")
    number = models.PositiveSmallIntegerField(default=1)  # Among the class's trials.
    class_pseudonym = models.UUIDField()
    arms = models.JSONField()
    seed = models.IntegerField(default=new_seed)
    probe_every = models.PositiveSmallIntegerField()
    started = models.DateTimeField(default=timezone.now)
    ended = models.DateTimeField(null=True)
    # How many of its children have been deleted with their answers, which changes its result.
    children_deleted = models.PositiveSmallIntegerField(db_default=0, default=0)


class Assignment(models.Model):
    trial = models.ForeignKey(Trial, models.CASCADE, related_name="assignments")
    student = models.ForeignKey(Student, models.CASCADE, related_name="assignments")
    arm = models.CharField(max_length=30)
    # Fixed before the draw, so neither the block nor the probes can depend on the arm.
    skills = models.JSONField()
    started = models.DateTimeField(default=timezone.now)
    ended = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint("student", condition=models.Q(ended=None), name="one_arm"),
        )


class TrialRecord(models.Model):
    """A child's rows of the attempts table as they stood when their trial ended.

    Later practice, corrected marks and newer learner models would all change them.
    """

    assignment = models.OneToOneField(Assignment, models.CASCADE, related_name="record")
    attempts = models.TextField()  # Parquet, in base64.


class Kind(models.TextChoices):
    PLACEMENT = "placement", "Warm-up"
    PRACTICE = "practice", "Practice"
    PROBE = "probe", "Check-in"
    FLASH = "flash", "Flash anzan"
    DICTATION = "dictation", "Dictation"
    KYU = "kyu", "Timed test"
    EXAM = "exam", "Exam"
    PAPER = "paper", "Worksheet"


class Way(models.TextChoices):
    SCREEN = "screen", "Beads on screen"
    OWN = "own", "My own abacus"
    MENTAL = "mental", "In my head"
    MIXED = "mixed", "A bit of each"


class Sitting(models.Model):
    """One child's session of problems: practice, a test, a drill or a worksheet."""

    student = models.ForeignKey(Student, models.CASCADE, related_name="sittings")
    kind = models.CharField(max_length=12, choices=Kind)
    way = models.CharField(max_length=12, choices=Way)
    policy = models.CharField(max_length=30, blank=True)
    seed = models.IntegerField(default=new_seed)
    length = models.PositiveSmallIntegerField()
    # What shapes its problems: the child's skills as it began, a drill's settings, or fixed terms.
    plan = models.JSONField(default=dict)
    started = models.DateTimeField(default=timezone.now)
    finished = models.DateTimeField(null=True)
    answered = models.PositiveSmallIntegerField(default=0)
    # The problem now on the child's screen, so that any device resumes with it.
    problem = models.JSONField(null=True)
    posed = models.DateTimeField(default=timezone.now)
    help = models.PositiveSmallIntegerField(default=0)
    grade_passed = models.PositiveSmallIntegerField(null=True)  # The kyu that an exam earned.

    @property
    def drill(self) -> Drill | None:
        """The settings of the drill or exam that this session is, or None for any other session."""
        fields = self.plan.get("drill")
        return (Exam if "grade" in fields else Drill)(**fields) if fields else None

    @property
    def is_assessment(self) -> bool:
        """Whether it only measures the child, who sees no marks and cannot end it early."""
        return self.kind in (Kind.PLACEMENT, Kind.PROBE)

    @property
    def deadline(self) -> datetime | None:
        limit = self.kind != Kind.PAPER and self.plan.get("drill", {}).get("time_limit")
        return self.started + timedelta(seconds=limit) if limit else None


class Answer(models.Model):
    student = models.ForeignKey(Student, models.CASCADE, related_name="answers", db_index=False)
    sitting = models.ForeignKey(Sitting, models.CASCADE, related_name="answers", db_index=False)
    number = models.PositiveSmallIntegerField()
    time = models.DateTimeField()
    terms = models.TextField()  # The `text` of a `Calculation`.
    target = models.CharField(max_length=40, blank=True)
    purpose = models.CharField(max_length=12, blank=True)
    part = models.CharField(max_length=16, blank=True)
    retry = models.PositiveSmallIntegerField(default=0)
    probe = models.BooleanField(default=False)
    given = models.BigIntegerField(null=True)
    correct = models.BooleanField()
    seconds = models.FloatField(null=True)
    # The most help that the child saw, and how much of it came with the problem, unasked.
    help = models.PositiveSmallIntegerField(default=0)
    support = models.PositiveSmallIntegerField(db_default=0, default=0)
    # Whether the child asked for the solution after missing it.
    reviewed = models.BooleanField(default=False)
    # The abacus's value after each gesture, and the technique check's marking of them as JSON.
    moves = models.TextField(blank=True)
    technique = models.TextField(blank=True)
    bypassed = models.BooleanField(db_default=False, default=False)
    mental = models.BooleanField(db_default=False, default=False)  # Worked in the head.

    class Meta:
        constraints = (models.UniqueConstraint("sitting", "number", name="answered_once"),)
        indexes = (
            models.Index(fields=["student", "id"], name="answers_in_order"),
            models.Index(fields=["student", "time"], name="answers_by_time"),
        )

    @property
    def calculation(self) -> Calculation:
        return calculations.from_text(self.terms)


class Rating(models.Model):
    """A teacher's own judgement of a skill, beside the tutor's at that moment."""

    class Level(models.IntegerChoices):
        NOT_YET = 1, "Not yet"
        SHAKY = 2, "Shaky"
        MOSTLY = 3, "Mostly"
        SECURE = 4, "Secure"

    student = models.ForeignKey(Student, models.CASCADE, related_name="ratings")
    skill = models.CharField(max_length=40)
    rating = models.PositiveSmallIntegerField(choices=Level)
    estimate = models.FloatField()
    time = models.DateTimeField(default=timezone.now)


class AdoptedPriors(models.Model):
    """The tutor's expectations of a new child (its priors), as fitted to this school.

    The newest that are not undone apply to the whole school.
    """

    priors = models.JSONField()
    reason = models.TextField()
    adopted = models.DateTimeField(default=timezone.now)
    undone = models.DateTimeField(null=True)


class Report(models.Model):
    """The latest audit or study of a class, or of one of its trials."""

    classroom = models.ForeignKey(Classroom, models.CASCADE, related_name="reports")
    kind = models.CharField(max_length=12)
    trial = models.PositiveSmallIntegerField(default=0)  # Its number; 0 is all the practice.
    # The page stays until a newer one is ready.
    page = models.TextField(blank=True)
    made = models.DateTimeField(default=timezone.now)
    running = models.BooleanField(default=False)
    failure = models.TextField(blank=True)

    class Meta:
        constraints = (
            models.UniqueConstraint("classroom", "kind", "trial", name="latest_report_only"),
        )


class FailedSignIn(models.Model):
    # A keyed hash: what was typed in place of a name is often a password.
    counter = models.CharField(max_length=64, db_index=True)
    time = models.DateTimeField(default=timezone.now, db_index=True)
