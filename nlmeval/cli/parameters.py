"""From a spec's options to a command's parameters."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from nlmeval.api.study import DEFAULT_FOLDER, FOLDER_VARIABLE, Study
from nlmeval.base import spelling
from nlmeval.base.errors import Exit, NlmevalError
from nlmeval.base.settings import settings, using
from nlmeval.specs.request import RUNNING
from nlmeval.specs.spec import Option, Spec
from nlmeval.specs.values import Choice, Several, Switch

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A YAML file, or the name of a built-in model.")]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, or a YAML description that points to one.")]
Json = Annotated[
    bool, typer.Option("--json", help="Print the summary as JSON, and nothing else.", rich_help_panel=RUNNING)
]
_StudyFolder = Annotated[
    Path, typer.Option(envvar=FOLDER_VARIABLE, metavar="DIR", help="The study folder.", rich_help_panel=RUNNING)
]

Perform = Callable[[str, Path, bool, Mapping[str, object]], Exit]


def command_of(
    name: str, arguments: Mapping[str, object], spec: type[Spec] | None, perform: Perform
) -> Callable[..., None]:
    """The function from which typer makes the command for a method of `Study`."""
    method = name.replace("-", "_")

    def command(**given: Any) -> None:  # a named parameter's annotation would displace that in the signature below
        study = given.pop("study")
        as_json = given.pop("json")
        with reporting_errors():
            code = perform(method, study, as_json, {key: value for key, value in given.items() if value is not False})
        raise typer.Exit(code)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(key, keyword, annotation=each) for key, each in arguments.items()]
    parameters += [_parameter(option) for option in (spec.options() if spec else ()) if option.help]
    parameters.append(inspect.Parameter("study", keyword, default=Path(DEFAULT_FOLDER), annotation=_StudyFolder))
    parameters.append(inspect.Parameter("json", keyword, default=False, annotation=Json))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__doc__ = getattr(Study, method).__doc__.partition("\n")[0]
    return command


def _parameter(option: Option[Any]) -> inspect.Parameter:
    """Values stay text here: the spec parses them, as it does for Python and for plans."""
    kind = option.kind.each if isinstance(option.kind, Several) else option.kind
    text = option.help
    if isinstance(kind, Choice) and not option.metavar:
        text += f" One of {', '.join(kind.choices)}."
    if option.default and "Default" not in text:
        default = option.store(option.default)
        text += f" Default: {', '.join(map(str, default)) if isinstance(default, list) else default}."
    is_switch = isinstance(kind, Switch)
    declared = typer.Option(
        spelling.flag(option.alias),
        help=text,
        metavar=None if is_switch else option.metavar or "NAME",
        rich_help_panel=option.panel,
        show_default=False,
    )
    given: Any = bool if is_switch else list[str] | None if isinstance(option.kind, Several) else str | None
    return inspect.Parameter(
        option.alias,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if is_switch else None,
        annotation=Annotated[given, declared],
    )


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Inside the block messages name options as flags, and a failure ends the command with its exit code."""
    try:
        with using(replace(settings(), on_command_line=True)):
            yield
    except NlmevalError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        print(f"error: {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
        raise typer.Exit(Exit.INVALID_INPUT) from None
