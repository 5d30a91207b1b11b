"""Secrets and one-time codes, all derived from the site's key so that none is in the database."""

from urllib.parse import urlencode

from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from beadtrace.errors import InputError
from beadtrace.web.models import Student, name_key

# Printed cards depend on this list and its order.
_WORDS = (
    "ant bat bear bee bell bird boat book bus cake cat cod corn crab cub cup "
    "deer dog drum duck egg elk fern fig fish flag fox frog gem goat hat hen "
    "hill jam kite lamp leaf lion map milk moon moth nest owl panda pen plum pond "
    "rain ring rock sand seal ship snow sock star sun swan tent tiger tree wolf yak"
)
TRANSFER_DAYS = 7


def digest(purpose: str, value: object) -> str:
    """Return the hex HMAC of `value` under the site's key. Each `purpose` gives unrelated ones."""
    return salted_hmac(f"beadtrace.{purpose}", str(value), algorithm="sha256").hexdigest()


def secret_of(student: Student) -> str:
    words = _WORDS.split()
    number, word = divmod(int(digest("secret", student.secret_salt.hex), 16), len(words))
    return f"{words[word]} {100 + number % 900}"


def is_secret_of(student: Student, typed: str) -> bool:
    return constant_time_compare(name_key(typed), name_key(secret_of(student)))


def card_path(student: Student) -> str:
    """Give the sign-in link's path for the QR code on a child's printed card.

    Their class code, name and secret come after a #, which browsers keep out of servers' logs.
    """
    printed = {"code": student.classroom.code, "name": student.name, "secret": secret_of(student)}
    return f"{reverse('scanned-card')}#{urlencode(printed)}"


def setup_token() -> str:
    return digest("setup", "first teacher")[:32]


def setup_path() -> str | None:
    """Give the URL path at which the first teacher signs up, or None once there is a teacher.

    Only the server's console shows it.
    """
    return None if User.objects.exists() else reverse("setup", args=[setup_token()])


def password_path(teacher: User) -> str:
    """Give the URL path of a one-time link at which a teacher chooses a password."""
    return reverse("password", args=[teacher.pk, default_token_generator.make_token(teacher)])


def transfer_code(student: Student) -> str:
    """Make the signed code with which another teacher takes this child into their class.

    It lapses once the child moves, or after `TRANSFER_DAYS`.
    """
    return signing.dumps([student.pk, student.transfers], salt="move")


def student_to_transfer(code: str) -> Student:
    try:
        number, transfers = signing.loads(code, salt="move", max_age=TRANSFER_DAYS * 86400)
        return Student.objects.get(pk=number, transfers=transfers)
    except (signing.BadSignature, Student.DoesNotExist):
        raise InputError(
            "That transfer code is mistyped, used or too old. Ask the child's teacher for another."
        ) from None
