"""The command that lists and prints the built-in models."""

import click

from nlmeval.base.errors import InputError, near_miss
from nlmeval.cli.headings import Command
from nlmeval.cli.parameters import JSON, reporting_errors
from nlmeval.cli.steps import print_json


@click.command(cls=Command, params=[click.Argument(["name"], required=False), JSON])
def models(name: str | None, json: bool) -> None:
    """List the built-in models, or print one as YAML."""
    with reporting_errors():
        if name is None:
            _list_models(json)
        else:
            _print_model(name, json)


def _list_models(as_json: bool) -> None:
    """Print the built-in models' names, with the covariates that each needs."""
    from nlmeval.model.loading import built_in_models, load_model
    from nlmeval.report.terminal import table

    specs = [load_model(path).spec for path in built_in_models().values()]
    if as_json:
        rows = [{"name": each.name, "covariates": list(each.covariates), "source": each.source} for each in specs]
        print_json({"command": "models", "models": rows})
        return
    print(table(("model", "needs"), [(each.name, ", ".join(each.covariates)) for each in specs]))
    print("\nTranscribed from secondary sources; not for dosing.")


def _print_model(name: str, as_json: bool) -> None:
    """Print a built-in model's file in ASCII, which alone survives every shell's way of redirecting it to a file."""
    from nlmeval.base.documents import in_ascii
    from nlmeval.model.loading import built_in_models, load_model

    library = built_in_models()
    if name not in library:
        raise InputError(f"{name}: no built-in model has that name.", near_miss(name, library))
    if as_json:
        print_json(load_model(library[name]).to_dict())
    else:
        print(in_ascii(library[name].read_text("utf-8")).rstrip())
