"""How options are declared, and the options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from beadtrace.models.mastery_rule import MASTERY

Command = Callable[..., None]


def flag(help: str, metavar: str | None = None, name: str | None = None, **settings: Any) -> Any:
    """Return a `typer.Option`, to declare an option in a command's signature.

    metavar: the word that stands for its value in the help.
    name: its spelling, where that is not the parameter's. A named switch has no `--no-` form.
    settings: further arguments of `typer.Option`, such as `min`.
    """
    return typer.Option(*[name] if name else [], help=help, metavar=metavar, **settings)


def add_flags(wrapper: Any, flags: dict[str, Any], default: Any, instead_of: str = "") -> Command:
    """Add options to the signature that Typer sees for a wrapper, and return the wrapper.

    flags: the annotation of each new parameter, by its name.
    instead_of: a parameter of the command to hide, because the wrapper supplies it.
    """
    own = signature(wrapper, eval_str=True).parameters
    parameters = [own[name] for name in own if name != instead_of]
    for name, kind in flags.items():
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
    wrapper.__signature__ = Signature(parameters)
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return cast(Command, wrapper)


def model_names(given: list[str]) -> list[str]:
    """Split options' values at commas into models' names. `BKT_forgets` becomes `bkt-forgets`."""
    return [name.strip().lower().replace("_", "-") for names in given for name in names.split(",")]


AsJson = Annotated[bool, flag("Print the figures as JSON.", name="--json")]
Seed = Annotated[int, flag("Seed for random numbers.", min=0, max=2**31 - 1)]
Template = Annotated[
    Path | None,
    flag("A KC model exported from DataShop, for the step ids that its import needs.", "FILE"),
]

# These state the stopping rule that a tutor runs.
Threshold = Annotated[
    float | None, flag(f"P(known) at which the tutor passes a KC. Usually {MASTERY}.")
]
MaxProblems = Annotated[
    int | None, flag("The tutor's problem cap. By default, what the log shows.")
]
InARow = Annotated[
    int | None, flag("The tutor passes this many right in a row. By default, what the log shows.")
]
BktParams = Annotated[
    Path | None, flag("Table of the tutor's own prior, learn, guess and slip by KC.")
]
