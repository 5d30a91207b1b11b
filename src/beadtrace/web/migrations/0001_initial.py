# ruff: noqa: RUF012
import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import beadtrace.web.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AdoptedPriors",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("priors", models.JSONField()),
                ("reason", models.TextField()),
                ("adopted", models.DateTimeField(default=django.utils.timezone.now)),
                ("undone", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="FailedSignIn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("counter", models.CharField(db_index=True, max_length=64)),
                ("time", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Classroom",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=60, verbose_name="class name")),
                (
                    "code",
                    models.CharField(
                        default=beadtrace.web.models.new_class_code, max_length=6, unique=True
                    ),
                ),
                ("pseudonym", models.UUIDField(default=uuid.uuid4)),
                (
                    "confidence",
                    models.PositiveSmallIntegerField(
                        default=50, validators=[django.core.validators.MaxValueValidator(100)]
                    ),
                ),
                (
                    "policy",
                    models.CharField(
                        choices=beadtrace.web.models.policy_choices,
                        default="planner",
                        max_length=30,
                    ),
                ),
                (
                    "session_length",
                    models.PositiveSmallIntegerField(
                        default=15,
                        validators=[
                            django.core.validators.MinValueValidator(6),
                            django.core.validators.MaxValueValidator(60),
                        ],
                        verbose_name="problems in a session",
                    ),
                ),
                (
                    "teacher",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ("name", "id"),
            },
        ),
        migrations.CreateModel(
            name="Student",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=60)),
                ("key", models.TextField()),
                ("pseudonym", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("secret_salt", models.UUIDField(default=uuid.uuid4)),
                ("placed", models.BooleanField(default=False)),
                ("reached", models.PositiveSmallIntegerField(default=1)),
                ("unlocked", models.JSONField(default=list)),
                ("locked", models.JSONField(default=list)),
                ("assigned", models.JSONField(default=list)),
                ("introduced", models.JSONField(default=list)),
                (
                    "classroom",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="students",
                        to="web.classroom",
                    ),
                ),
            ],
            options={
                "ordering": ("key", "id"),
            },
        ),
        migrations.CreateModel(
            name="Sitting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("placement", "Warm-up"),
                            ("practice", "Practice"),
                            ("probe", "Check-in"),
                            ("flash", "Flash anzan"),
                            ("dictation", "Dictation"),
                            ("kyu", "Timed test"),
                            ("paper", "Worksheet"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "way",
                    models.CharField(
                        choices=[
                            ("screen", "Beads on screen"),
                            ("own", "My own abacus"),
                            ("mental", "In my head"),
                            ("mixed", "A bit of each"),
                        ],
                        max_length=12,
                    ),
                ),
                ("policy", models.CharField(blank=True, max_length=30)),
                ("seed", models.IntegerField(default=beadtrace.web.models.new_seed)),
                ("length", models.PositiveSmallIntegerField()),
                ("plan", models.JSONField(default=dict)),
                ("started", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished", models.DateTimeField(null=True)),
                ("answered", models.PositiveSmallIntegerField(default=0)),
                ("problem", models.JSONField(null=True)),
                ("posed", models.DateTimeField(default=django.utils.timezone.now)),
                ("help", models.PositiveSmallIntegerField(default=0)),
                (
                    "student",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sittings",
                        to="web.student",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rating",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("skill", models.CharField(max_length=40)),
                (
                    "rating",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Not yet"), (2, "Shaky"), (3, "Mostly"), (4, "Secure")]
                    ),
                ),
                ("estimate", models.FloatField()),
                ("time", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "student",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ratings",
                        to="web.student",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Answer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveSmallIntegerField()),
                ("time", models.DateTimeField()),
                ("terms", models.TextField()),
                ("target", models.CharField(blank=True, max_length=40)),
                ("purpose", models.CharField(blank=True, max_length=12)),
                ("part", models.CharField(blank=True, max_length=16)),
                ("retry", models.PositiveSmallIntegerField(default=0)),
                ("probe", models.BooleanField(default=False)),
                ("given", models.BigIntegerField(null=True)),
                ("correct", models.BooleanField()),
                ("seconds", models.FloatField(null=True)),
                ("help", models.PositiveSmallIntegerField(default=0)),
                ("reviewed", models.BooleanField(default=False)),
                ("moves", models.TextField(blank=True)),
                ("technique", models.TextField(blank=True)),
                (
                    "sitting",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="answers",
                        to="web.sitting",
                    ),
                ),
                (
                    "student",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="answers",
                        to="web.student",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("class_pseudonym", models.UUIDField()),
                ("arms", models.JSONField()),
                ("seed", models.IntegerField(default=beadtrace.web.models.new_seed)),
                ("probe_every", models.PositiveSmallIntegerField()),
                ("started", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended", models.DateTimeField(null=True)),
                (
                    "classroom",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="trials",
                        to="web.classroom",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Assignment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("arm", models.CharField(max_length=30)),
                ("skills", models.JSONField()),
                ("started", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended", models.DateTimeField(null=True)),
                (
                    "student",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assignments",
                        to="web.student",
                    ),
                ),
                (
                    "trial",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assignments",
                        to="web.trial",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=12)),
                ("asked", models.DateTimeField(default=django.utils.timezone.now)),
                ("page", models.TextField(blank=True)),
                ("failure", models.TextField(blank=True)),
                (
                    "classroom",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reports",
                        to="web.classroom",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("classroom"), models.F("kind"), name="latest_report_only"
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="student",
            constraint=models.UniqueConstraint(
                models.F("classroom"), models.F("key"), name="one_name_per_class"
            ),
        ),
        migrations.AddIndex(
            model_name="answer",
            index=models.Index(fields=["student", "id"], name="answers_in_order"),
        ),
        migrations.AddIndex(
            model_name="answer",
            index=models.Index(fields=["student", "time"], name="answers_by_time"),
        ),
        migrations.AddConstraint(
            model_name="answer",
            constraint=models.UniqueConstraint(
                models.F("sitting"), models.F("number"), name="answered_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.UniqueConstraint(
                models.F("student"), condition=models.Q(("ended", None)), name="one_arm"
            ),
        ),
    ]
