"""A run's listing (.lst): what NONMEM printed about the first problem, from version V on."""

import math
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import read_text
from nlmeval.formats.nonmem.outputs import printed_number

# A printed value has an exponent, whose E is dropped if it has three digits. Dots stand for one that does not exist.
_VALUE = r"-?\d?\.\d+(?:[ED][-+]\d\d|[-+]\d\d\d)|\.{5,}|NaN|[-+]?Infinity|\*{9,10}"
_LINE_OF_VALUES = re.compile(rf"^\+?((?: *(?:{_VALUE}))+) *$", re.MULTILINE)
_PROBLEM = re.compile(r"^ ?PROBLEM NO\.: +(\d+)(.*)\n(.*)", re.MULTILINE)
_STEP = re.compile(r"^ ?#METH:(.*)", re.MULTILINE)
_BANNER = re.compile(r"^ ?\*{20} +([A-Z].*?) +\*{20} *$", re.MULTILINE)
_ESTIMATES = "FINAL PARAMETER ESTIMATE"
_SEARCH = re.compile("MONITORING OF SEARCH|MINIMIZATION (SUCCESSFUL|TERMINATED)")
_HEADING = re.compile(r"^ ?(THETA|OMEGA|SIGMA) - (VECTOR|COV|CORR) .*", re.MULTILINE)
_OBJECTIVE = re.compile(r"^ ?(?:#OBJV:)?\*{40,} +(-?\d*\.\d+) +\*{40,}", re.MULTILINE)
_ITERATION = re.compile(rf"^ ?NPARAMETR:((?:\s*(?:{_VALUE}))+)", re.MULTILINE)
_INITIAL_THETAS = re.compile(rf"INITIAL ESTIMATE OF THETA:\s*(LOWER BOUND.*)?((?:\s*(?:{_VALUE}))+)")
_TROUBLE = re.compile(
    r"^[0 ] *(MINIMIZATION TERMINATED"
    r"|(?:OPTIMIZATION|(?:REDUCED STOCHASTIC|STATISTICAL) PORTION) (?:WAS )?NOT COMPLETED"
    r"|HOWEVER, PROBLEMS OCCURRED WITH THE MINIMIZATION) *(?:\n +(DUE TO .*\S))?",
    re.MULTILINE,
)


class Counts(NamedTuple):
    """The size of the data that NONMEM was given."""

    observations: int
    subjects: int


@immutable
class Listing:
    """The first problem's last estimation step. Values are keyed as in `Estimates`, and keep their printed digits."""

    path: Path
    title: str
    advan: int | None
    counts: Counts | None
    initial_thetas: list[Decimal]
    estimates: dict[str, Decimal]  # empty if the step did not finish
    standard_errors: dict[str, float]
    last_iteration: list[Decimal]  # the estimated parameters alone, to more digits; NONMEM 7.2 began to print them
    objective: float | None
    is_fit: bool  # whether any step searched, on levels that were not simulated
    trouble: str | None  # NONMEM's words, if the search did not end well


def read_listing(path: Path) -> Listing:
    """Read a listing. Raise InputError if the file is none."""
    text = read_text(path)
    problems = list(_PROBLEM.finditer(text))
    if not problems and not _under_banner(text, _ESTIMATES):
        hint = "give the file in which NONMEM printed its report, such as run1.lst."
        raise InputError(f"{path}: is not the listing of a run that NONMEM began.", hint)
    later = (found for found in problems[1:] if found[1] != problems[0][1] or "SUBPROBLEM" not in found[2])
    end = next((found.start() for found in later), len(text))
    problem = text[problems[0].start() : end] if problems else text  # a supplement may keep only the results
    step = _last_step(problem)
    advan = re.search(r"\(ADVAN ?(\d+)[,)]", problem)
    counts = [re.search(rf"TOT\. NO\. OF {what}: *(\d+)", problem) for what in ("OBS RECS", "INDIVIDUALS")]
    iterations = _ITERATION.findall(step)
    objective = _OBJECTIVE.search(step)
    trouble = _TROUBLE.search(step)
    is_simulated = re.search(r"SIMULATION STEP OMITTED: +NO", problem)
    errors = _parameters(_under_banner(step, "STANDARD ERROR OF ESTIMATE"), path)
    estimates = _parameters(_under_banner(step, _ESTIMATES), path)
    return Listing(
        path=path,
        title=problems[0][3].strip() if problems else "",
        advan=int(advan[1]) if advan else None,
        counts=Counts(*(int(found[1]) for found in counts if found)) if all(counts) else None,
        initial_thetas=_initial_thetas(problem, path),
        estimates={key: value for key, value in estimates.items() if value.is_finite()},
        standard_errors={key: float(error) for key, error in errors.items() if error.is_finite() and error > 0},
        last_iteration=_values(iterations[-1], path) if iterations else [],
        objective=float(objective[1]) if objective else None,
        is_fit=bool(_SEARCH.search(problem) or not problems) and not is_simulated,
        trouble=" ".join(filter(None, trouble.groups())) if trouble else None,
    )


def _last_step(problem: str) -> str:
    """Return the text of the last subproblem's last step. Before NONMEM 7 there is one step, with no mark."""
    subproblem = problem[max((found.start() for found in _PROBLEM.finditer(problem)), default=0) :]
    starts = [found.start() for found in _STEP.finditer(subproblem) if "Chain" not in found[1]]
    return subproblem[starts[-1] :] if starts else subproblem


def _under_banner(step: str, words: str) -> str:
    """Return the text from the last banner that starts with these words to the next banner."""
    _, *titles_and_texts = _BANNER.split(step)
    sections = zip(titles_and_texts[::2], titles_and_texts[1::2], strict=True)
    return ["", *(text for title, text in sections if title.startswith(words))][-1]


def _values(text: str, path: Path) -> list[Decimal]:
    return [Decimal("NaN") if cell[-1] in ".*" else printed_number(cell, path) for cell in re.findall(_VALUE, text)]


def _parameters(section: str, path: Path) -> dict[str, Decimal]:
    """Read THETA, and the lower triangles of OMEGA and SIGMA. Only the order counts, so labels and wrapping do not."""
    parameters: dict[str, Decimal] = {}
    _, *pieces = _HEADING.split(section)
    for name, kind, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        values = _values(" ".join(_LINE_OF_VALUES.findall(text)), path)
        rows = range(1, math.isqrt(2 * len(values)) + 2)  # one more than is complete, in case the file is cut short
        if kind == "VECTOR":
            parameters |= {f"THETA({i})": value for i, value in enumerate(values, 1)}
        elif kind == "COV":
            parameters.update(zip((f"{name}({i},{j})" for i in rows for j in range(1, i + 1)), values, strict=False))
    return parameters


def _initial_thetas(problem: str, path: Path) -> list[Decimal]:
    """Read the initial values, which stand between their bounds if any THETA has one."""
    found = _INITIAL_THETAS.search(problem)
    if not found:
        return []
    values = _values(found[2], path)
    return values[1::3] if found[1] else values
