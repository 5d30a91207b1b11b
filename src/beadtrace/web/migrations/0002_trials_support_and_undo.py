import json
from typing import Any

import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from beadtrace.soroban import check_technique

_ACTIONS = [("unlock", "Unlocked"), ("assign", "Assigned"), ("unassign", "Unassigned")]


def _id() -> Any:
    return models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


def _owner(model: str, related_name: str) -> Any:
    return models.ForeignKey(model, models.CASCADE, related_name=related_name)


def fill_new_columns(apps: Any, schema_editor: object) -> None:
    Answer, Assignment = (apps.get_model("web", name) for name in ("Answer", "Assignment"))
    Trial, Report = (apps.get_model("web", name) for name in ("Trial", "Report"))

    first_teacher = apps.get_model(settings.AUTH_USER_MODEL).objects.order_by("id").first()
    if first_teacher:
        first_teacher.is_staff = True
        first_teacher.save()

    # Tapping earth beads one at a time used to be taken for counting by ones, and left a child
    # stuck. Such answers are judged again from their moves; no other verdict is touched.
    flagged = Answer.objects.filter(technique__regex="set_directly|counted_by_ones")
    flagged.update(bypassed=True)
    counted = list(flagged.filter(technique__contains="counted_by_ones"))
    for answer in counted:
        found = check_technique(map(int, answer.terms.split()), [*map(int, answer.moves.split())])
        answer.technique = json.dumps([found.credited, found.blamed, found.bypass])
        answer.bypassed = bool(found.bypass)
    Answer.objects.bulk_update(counted, ["technique", "bypassed"], batch_size=100)

    for trial in Trial.objects.order_by("id"):
        earlier = Trial.objects.filter(class_pseudonym=trial.class_pseudonym, id__lt=trial.id)
        trial.number = earlier.count() + 1
        if trial.classroom_id is None and trial.ended is None:  # Only its own class can end it.
            trial.ended = django.utils.timezone.now()
            Assignment.objects.filter(trial=trial, ended=None).update(ended=trial.ended)
        trial.save()

    Report.objects.filter(page="", failure="").delete()


class Migration(migrations.Migration):
    dependencies = (
        ("web", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    )

    operations = (
        migrations.AddField(
            "student", "transfers", models.PositiveIntegerField(db_default=0, default=0)
        ),
        migrations.AddField(
            "answer", "support", models.PositiveSmallIntegerField(db_default=0, default=0)
        ),
        migrations.AddField(
            "answer", "bypassed", models.BooleanField(db_default=False, default=False)
        ),
        migrations.AddField("trial", "number", models.PositiveSmallIntegerField(default=1)),
        migrations.RemoveConstraint("report", "latest_report_only"),
        migrations.RenameField("report", "asked", "made"),
        migrations.AddField("report", "running", models.BooleanField(default=False)),
        migrations.AddField("report", "trial", models.PositiveSmallIntegerField(default=0)),
        migrations.AddConstraint(
            "report",
            models.UniqueConstraint(
                models.F("classroom"),
                models.F("kind"),
                models.F("trial"),
                name="latest_report_only",
            ),
        ),
        migrations.CreateModel(
            "FormerName",
            [
                ("id", _id()),
                ("key", models.TextField()),
                ("classroom", _owner("web.classroom", "former_names")),
                ("student", _owner("web.student", "former_names")),
            ],
        ),
        migrations.CreateModel(
            "SkillChange",
            [
                ("id", _id()),
                ("skill", models.CharField(max_length=40)),
                ("action", models.CharField(choices=_ACTIONS, max_length=12)),
                ("changes", models.JSONField()),
                ("time", models.DateTimeField(default=django.utils.timezone.now)),
                ("classroom", _owner("web.classroom", "skill_changes")),
            ],
        ),
        migrations.RunPython(fill_new_columns, migrations.RunPython.noop),
    )
