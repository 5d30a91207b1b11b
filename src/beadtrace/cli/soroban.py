"""`beadtrace soroban tag` and `worksheet`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from beadtrace.cli.options import AsJson, Seed, flag
from beadtrace.cli.output import print_json, print_note
from beadtrace.errors import InputError
from beadtrace.files import output_files, write_text


def tag(
    words: Annotated[
        list[str],
        typer.Argument(metavar="TERM...", help="Numbers to add or subtract, 47 x 6 or 252 / 6."),
    ],
    as_json: AsJson = False,
) -> None:
    """Print a problem's skills, and the bead moves that solve it.

    Example: beadtrace soroban tag 7 4 -2
    """
    from beadtrace.soroban import SKILLS, check_skills, parse_terms, skills_for, steps_for

    terms = parse_terms(" ".join(words))
    skills, steps = check_skills(skills_for(terms)), steps_for(terms)
    if as_json:
        worked = [asdict(step) for step in steps]
        problem = {"terms": terms.to_json(), "answer": terms.answer}
        print_json({**problem, "skills": skills, "steps": worked})
        return
    print("Skills")
    for skill in skills:
        print(f"  {skill:<32}{SKILLS[skill].name}")
    print("\nBead moves")
    for step in steps:
        print(f"  {step.text}  [{', '.join(step.skills)}]")
        for move in step.moves:
            print(f"      {move.text}  -> {move.total}")
    print(f"\nAnswer: {terms.answer}")


def worksheet(
    out: Annotated[Path, flag("The page to write.", "FILE")] = Path("worksheet.html"),
    focus: Annotated[
        list[str] | None,
        typer.Option("--focus", "--skill", metavar="SKILL", help="A skill to aim at. Repeatable."),
    ] = None,
    results: Annotated[
        Path | None,
        flag("A child's marked work (columns terms and correct): aim at its weak skills.", "FILE"),
    ] = None,
    up_to: Annotated[
        str | None,
        flag(
            "The last skill taught. By default the latest in --focus or --results, else sums.",
            "SKILL",
        ),
    ] = None,
    problems: Annotated[int, flag("How many problems.", min=1, max=1000)] = 20,
    terms: Annotated[int, flag("Numbers in each problem.", min=2, max=30)] = 4,
    digits: Annotated[int, flag("Most digits in a number.", min=1, max=8)] = 2,
    name: Annotated[str, flag("The child's name, to print on each sheet.")] = "",
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Write practice sheets and their answer key.

    Print them from a browser, on A4 or Letter.

    Example: beadtrace soroban worksheet --focus fiveComplements.3=5-2 --out sheet.html
    """
    from beadtrace.soroban import check_skills
    from beadtrace.soroban.worksheet import render_worksheet
    from beadtrace.tutor.worksheets import choose_problems, read_results

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: end the name in .html. For a PDF, print it from a browser.")
    chosen = choose_problems(
        problems,
        up_to=up_to,
        focus=focus or (),
        results=read_results(results) if results else (),
        terms=terms,
        digits=digits,
        seed=seed,
    )
    targets = check_skills(problem.target for problem in chosen if problem.target)
    with output_files(out, inputs=[results]):
        write_text(render_worksheet(chosen, name=name), out)
    if as_json:
        listed = [
            {"terms": p.terms.to_json(), "answer": p.answer, "target": p.target} for p in chosen
        ]
        used = check_skills(skill for problem in chosen for skill in problem.skills)
        print_json({"skills": used, "focus": targets, "problems": listed})
    print_note(f"Worksheet: {out}")
