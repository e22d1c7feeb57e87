"""Commands and options that `--help` lists under headings."""

from collections.abc import Iterable
from typing import Any

import click

INPUTS = "Models and data"


class Option(click.Option):
    def __init__(self, *args: Any, heading: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class Command(click.Command):
    def __init__(self, *args: Any, heading: str = INPUTS, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = [(getattr(each, "heading", None) or "Options", each.get_help_record(ctx)) for each in options]
        _write_sections(formatter, [(heading, row) for heading, row in rows if row])


class Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = {name: each for name, each in self.commands.items() if isinstance(each, Command)}
        _write_sections(formatter, [(each.heading, (name, each.help or "")) for name, each in commands.items()])


def _write_sections(formatter: click.HelpFormatter, rows: Iterable[tuple[str, tuple[str, str]]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for heading, row in rows:
        sections.setdefault(heading, []).append(row)
    for heading, own_rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(own_rows)
