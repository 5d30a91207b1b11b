"""Everything that a browser may send, with its limits."""

from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from django import forms
from django.contrib.auth.models import User
from django.core import signing
from django.http import HttpRequest

from beadtrace.errors import InputError
from beadtrace.soroban import SKILLS, Drill, dictation, flash_anzan, kyu_exam, kyu_test
from beadtrace.web import models
from beadtrace.web.models import NAME_LENGTH, Classroom, Kind, Way, policy_choices
from beadtrace.web.roster_reading import Role, Sheet, sheets_of

MOST_MOVES = 1000
_MOVES = rf"\A[0-9]{{1,12}}( [0-9]{{1,12}}){{0,{MOST_MOVES}}}\Z"
_SKILLS = [(skill.id, skill.name) for skill in SKILLS.values()]
_DRILLS = [(kind, kind) for kind in (Kind.FLASH, Kind.DICTATION, Kind.KYU, Kind.EXAM)]

Form = TypeVar("Form", bound=forms.BaseForm)


def checked(kind: type[Form], request: HttpRequest, **options: Any) -> Form:
    """Return the posted data as a valid form of class `kind`, or else raise an `InputError`."""
    form = kind(request.POST, request.FILES, **options)
    if not form.is_valid():
        labels = {name: f"{form[name].label}: " for name in form.fields}
        faults = (f"{labels.get(name, '')}{errors[0]}" for name, errors in form.errors.items())
        raise InputError(" ".join(faults))
    return form


class ChildSignIn(forms.Form):
    code = forms.CharField(label="Class code", max_length=20)
    name = forms.CharField(label="Your name", max_length=2 * NAME_LENGTH)
    secret = forms.CharField(label="Your secret", max_length=40)


class TeacherSignIn(forms.Form):
    username = forms.CharField(max_length=150)
    password = forms.CharField(max_length=1000, strip=False)


class Start(forms.Form):
    way = forms.ChoiceField(choices=Way)
    drill = forms.ChoiceField(choices=_DRILLS, required=False)
    terms = forms.IntegerField(min_value=2, max_value=15, required=False)
    digits = forms.IntegerField(min_value=1, max_value=3, required=False)
    interval = forms.FloatField(min_value=0.2, max_value=6, required=False)
    grade = forms.IntegerField(required=False)

    def chosen_drill(self) -> Drill | None:
        chosen = self.cleaned_data
        if chosen["drill"] in (Kind.KYU, Kind.EXAM):
            return (kyu_test if chosen["drill"] == Kind.KYU else kyu_exam)(chosen["grade"])
        shape = {name: chosen[name] for name in ("terms", "digits", "interval") if chosen[name]}
        make = {Kind.FLASH: flash_anzan, Kind.DICTATION: dictation}.get(chosen["drill"])
        return make(**shape) if make else None


class GivenAnswer(forms.Form):
    number = forms.IntegerField(min_value=0, max_value=1000)
    given = forms.IntegerField(min_value=0, max_value=10**12 - 1, required=False)
    seconds = forms.FloatField(min_value=0)
    left = forms.FloatField(min_value=0, max_value=86_400, required=False)
    moves = forms.RegexField(_MOVES, required=False)

    def clean_moves(self) -> list[int]:
        return [int(move) for move in self.cleaned_data["moves"].split()]


class HelpRequest(forms.Form):
    number = forms.IntegerField(min_value=0, max_value=1000)
    level = forms.IntegerField(min_value=1, max_value=3)


NewClass = forms.modelform_factory(Classroom, fields=["name"])


class ClassSettings(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Classroom
        fields: ClassVar = ["name", "session_length", "policy"]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for field in self.fields.values():
            field.show_hidden_initial = True  # So that an old page saves only what was changed.


class Confidence(forms.Form):
    confidence = forms.IntegerField(min_value=0, max_value=100)


class Roster(forms.Form):
    """The form for a pasted or uploaded list of children's names.

    The preview sends it again, with the list's `cells` and the choices of sheet and column roles.
    """

    names = forms.CharField(required=False, max_length=50_000)
    file = forms.FileField(required=False)
    cells = forms.CharField(required=False)
    sheet = forms.IntegerField(min_value=0, required=False, show_hidden_initial=True)
    role = forms.MultipleChoiceField(choices=Role, required=False)

    def sheets(self) -> tuple[list[Sheet], str]:
        """Return the submitted list's sheets of cells, and the same sheets as one signed text.

        The preview page sends that text back. Columns besides the names may be private, so the
        server keeps no copy. An empty list is refused.
        """
        sent, upload = self.cleaned_data, self.cleaned_data["file"]
        with suppress(signing.BadSignature):
            return signing.loads(sent["cells"], salt="roster"), sent["cells"]
        sheets = sheets_of(sent["names"], upload and upload.read(), str(upload))
        cells = signing.dumps(sheets, salt="roster", compress=True)
        if not sheets:
            raise InputError("Paste or upload some names; this list has 0.")
        if len(cells) > 1_000_000:
            raise InputError(f"{upload}: this file holds too much text. Paste the names instead.")
        return sheets, cells


class Chosen(forms.Form):
    """A form that names one of a class's trials or skill changes, by the number on its page."""

    number = forms.IntegerField(min_value=0, max_value=2**31 - 1)


class Children(forms.Form):
    def __init__(self, *arguments: Any, classroom: Classroom) -> None:
        super().__init__(*arguments)
        ids = [(key, key) for key in classroom.students.values_list("id", flat=True)]
        self.fields["child"] = forms.TypedMultipleChoiceField(
            label="Children",
            choices=ids,
            coerce=int,
            error_messages={
                "required": "Tick at least one.",
                "invalid_choice": "One of them is no longer in this class.",
            },
        )


class NewColleague(forms.Form):
    username = forms.CharField(max_length=150)


class Successor(forms.Form):
    successor = forms.ModelChoiceField(User.objects.all(), label="Who takes their classes")


class Transfer(forms.Form):
    code = forms.CharField(label="Transfer code", max_length=200)


class ClassSkill(forms.Form):
    skill = forms.ChoiceField(choices=_SKILLS)
    action = forms.ChoiceField(choices=models.SkillChange.Action)


class StudentSkills(forms.Form):
    # What the page showed: a save must not undo what was earned or assigned since then.
    was_open = forms.MultipleChoiceField(choices=_SKILLS, required=False)
    was_assigned = forms.MultipleChoiceField(choices=_SKILLS, required=False)
    open = forms.MultipleChoiceField(
        choices=_SKILLS, error_messages={"required": "Leave at least one skill open."}
    )
    assigned = forms.MultipleChoiceField(choices=_SKILLS, required=False)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for skill in SKILLS:
            self.fields[skill] = forms.TypedChoiceField(
                choices=models.Rating.Level,
                coerce=int,
                empty_value=None,
                required=False,
                show_hidden_initial=True,
            )


class StudentDetails(forms.Form):
    name = forms.CharField(max_length=NAME_LENGTH, show_hidden_initial=True)
    classroom = forms.IntegerField(min_value=1, max_value=2**62, show_hidden_initial=True)


class Confirmation(forms.Form):
    name = forms.CharField(max_length=2 * NAME_LENGTH)


class NewWorksheet(forms.Form):
    problems = forms.IntegerField(min_value=5, max_value=30)


class NewExam(forms.Form):
    grade = forms.IntegerField()


class SheetDate(forms.Form):
    done = forms.DateField(label="Done on", required=False)


class NewTrial(forms.Form):
    arms = forms.MultipleChoiceField(label="Policies", choices=policy_choices)
    probe_every = forms.IntegerField(label="Sessions between check-ins", min_value=1, max_value=20)

    def clean_arms(self) -> list[str]:
        arms = sorted(set(self.cleaned_data["arms"]))
        if len(arms) < 2:
            raise forms.ValidationError("Choose two or more to compare.")
        return arms
