"""The exception for bad input, whose message can name an option in Python or in a shell."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from shlex import quote
from typing import TypeAlias, TypeVar

Value = TypeVar("Value")

# These flags are repeated for each value, and so are in the singular.
_FLAGS = {"columns": "column", "factors": "factor", "verbs": "verb"}


@dataclass(frozen=True)
class Option:
    """An argument that a message names: `kc_model='NAME'` in Python, `--kc-model NAME` in a shell.

    value: an example or the value meant; None names the argument alone.
    """

    name: str
    value: object = None

    def as_argument(self) -> str:
        """Spell the option as `name=value` for Python or, with no value, as a quoted name."""
        return f"`{self.name}`" if self.value is None else f"{self.name}={self.value!r}"

    def as_flag(self) -> str:
        """Spell the option as a command-line flag and its value, such as `--kc-model NAME`.

        The flag is repeated for each value of a list or mapping, and stands alone for None or True.
        """
        flag, value = "--" + _FLAGS.get(self.name, self.name).replace("_", "-"), self.value
        if value is None or value is True:
            return flag
        if isinstance(value, Mapping):
            value = [f"{key}={each}" for key, each in value.items()]
        values = value if isinstance(value, list | tuple) else [value]
        return " ".join(f"{flag} {quote(str(each))}" for each in values)


Message: TypeAlias = "str | Option | InputError | tuple[Message, ...]"
"""Text that may name arguments. A tuple is its parts end to end."""


def worded(message: Message, *, flags: bool = False) -> str:
    """Turn an error message's parts into one text.

    Each `Option` in it is spelled as a Python argument or, if `flags`, as a command-line flag.
    """
    if isinstance(message, Option):
        return message.as_flag() if flags else message.as_argument()
    if isinstance(message, InputError):
        message = message.args
    if isinstance(message, tuple):
        return "".join(worded(part, flags=flags) for part in message)
    return message


class InputError(ValueError):
    """The error for bad input. Its message names the file, the place, the cause and the fix.

    The message is given in parts, as in InputError("Choose one with ", Option("kc_model", "NAME")).
    """

    def __init__(self, *parts: Message) -> None:
        super().__init__(*parts)

    def __str__(self) -> str:
        return worded(self)


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the choice most like `name`, or "" if none is close."""
    nearest = get_close_matches(name, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name that is not among the `known` ones, such as a misspelled format or model.

    The message suggests the nearest known name, and lists them all.
    """
    for name in names:
        if name not in known:
            nearest, every = did_you_mean(str(name), known), ", ".join(known)
            raise InputError(f"There is no {kind} {name!r}.{nearest} Choose from {every}.")


def look_up(kind: str, name: str, known: Mapping[str, Value]) -> Value:
    """Return the value in `known` for `name` in lower case, or raise `InputError` if there is none.

    kind: what the name is of, such as "protocol", for the error's message.
    """
    check_names(kind, [name.lower()], known)
    return known[name.lower()]
