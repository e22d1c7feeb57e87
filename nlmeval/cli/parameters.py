"""From a spec's options to a command's parameters."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nlmeval.api.study import DEFAULT_FOLDER, FOLDER_VARIABLE, Study
from nlmeval.base import spelling
from nlmeval.base.errors import Exit, InputError, NlmevalError
from nlmeval.base.settings import settings, using
from nlmeval.cli import headings
from nlmeval.cli.interrupts import INTERRUPTED
from nlmeval.specs.request import RUNNING
from nlmeval.specs.spec import Option, Spec
from nlmeval.specs.values import Choice, Limits, Several, Switch

Perform = Callable[[str, Path | None, bool, Mapping[str, object]], Exit]


def option(name: str, metavar: str, help: str, repeats: bool = False, **details: Any) -> headings.Option:
    """Make an option with a value. All are collected as lists, since click would keep the last value in silence."""
    check = _all_values if repeats else _only_value
    names = [spelling.flag(name), name]
    return headings.Option(names, metavar=metavar, help=help, multiple=True, callback=check, **details)


def _all_values(context: click.Context, parameter: click.Parameter, values: Sequence[object]) -> object:
    return list(values) or None


def _only_value(context: click.Context, parameter: click.Parameter, values: Sequence[object]) -> object:
    distinct = list(dict.fromkeys(values))
    if len(distinct) > 1:
        name = str(parameter.name)
        with reporting_errors():  # click calls this before the command begins
            given = " and ".join(spelling.option(name, value) for value in distinct)
            fault = f"{spelling.option(name)} takes one value, but is given more than once: {given}."
            raise InputError(fault, "keep one.")
    return distinct[0] if distinct else None


MODEL = click.Argument(["model"], help="A YAML, .R or .cpp file, or a built-in model's name.")
DATA = click.Argument(["data"], type=Path, help="A table, or a YAML description that points to one.")
JSON = headings.Option(["--json"], is_flag=True, help="Print the summary as JSON, and nothing else.", heading=RUNNING)
_STUDY_FOLDER = f"The study folder. Default: {FOLDER_VARIABLE} if it is set, or else {DEFAULT_FOLDER}."


def command_of(
    name: str, heading: str, arguments: Sequence[click.Argument], spec: type[Spec] | None, perform: Perform
) -> headings.Command:
    """Make the command for a method of `Study`."""
    method = name.replace("-", "_")

    def run(study: Path | None, json: bool, **given: object) -> None:
        values = {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}
        with reporting_errors():
            sys.exit(perform(method, study, json, values))

    options = [_parameter(each) for each in (spec.options() if spec else ()) if each.help]
    options += [option("study", "DIR", _STUDY_FOLDER, type=Path, heading=RUNNING), JSON]
    purpose = getattr(Study, method).__doc__.partition("\n")[0]
    return headings.Command(name, callback=run, params=[*arguments, *options], help=purpose, heading=heading)


def _parameter(declared: Option[Any]) -> headings.Option:
    """Values stay text here: the spec parses them, as it does for Python and for plans."""
    kind = declared.kind.each if isinstance(declared.kind, Several) else declared.kind
    text = declared.help
    if isinstance(kind, Choice) and not declared.metavar:
        text += f" One of {', '.join(kind.choices)}."
    if declared.default and "Default" not in text:
        default = declared.store(declared.default)
        text += f" Default: {', '.join(map(str, default)) if isinstance(default, list) else default}."
    if isinstance(kind, Switch):
        names = [spelling.flag(declared.alias), declared.alias]
        return headings.Option(names, is_flag=True, default=None, help=text, heading=declared.panel)
    repeats = isinstance(declared.kind, Several | Limits)
    return option(declared.alias, declared.metavar or "NAME", text, repeats, heading=declared.panel)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Inside the block messages name options as flags, and a failure ends the command with its exit code."""
    try:
        with using(replace(settings(), on_command_line=True)):
            yield
    except NlmevalError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except MemoryError:
        print("error: there is not enough memory.\nhint: ask for fewer repetitions or workers.", file=sys.stderr)
        sys.exit(Exit.NUMERICAL_FAILURE)
    except KeyboardInterrupt:
        print("interrupted; finished steps are intact.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        raise
    except OSError as error:
        print(f"error: {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
        sys.exit(Exit.INVALID_INPUT)
