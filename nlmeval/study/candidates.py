"""Reading one dataset for each of the models that are to be compared."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from nlmeval.analyses.agreement import agreement
from nlmeval.base.errors import InputError, NlmevalError, listing
from nlmeval.base.immutable import immutable
from nlmeval.base.progress import tracked
from nlmeval.data.inputs import Inputs
from nlmeval.data.source import DataSource
from nlmeval.data.survey import surveying
from nlmeval.formats.folders import ModelList
from nlmeval.results.comparison import AVERAGE
from nlmeval.results.records import Remark, note

_MOST_REASONS = 5  # in one error; `check` lists them all


@immutable
class Candidates:
    """The models that can read the data, and why the others cannot."""

    readable: list[Inputs]
    unreadable: dict[str, str]
    files: list[Path]  # every one that was read
    hashes: list[str] = field(default_factory=list)  # of all the models that were named together
    remarks: list[Remark] = field(default_factory=list)
    needs: dict[str, list[str]] = field(default_factory=dict)  # of those that cannot read the data for want of these

    @classmethod
    def alone(cls, inputs: Inputs) -> "Candidates":
        """Stand for a plan's only model."""
        return cls([inputs], {}, inputs.files)

    @classmethod
    def read(cls, listed: ModelList, data: DataSource) -> "Candidates":
        """Read the data for each model, and keep the models that read them alike. It is an error if none is left."""
        models = listed.models
        names = [model.name for model in models]
        if listed.n_named < 2 or AVERAGE in names:
            fault = "compare needs two or more models, each with a `name` of its own."
            raise InputError(fault, f"they are {', '.join(names)}." if names else "")
        readable = []
        errors: dict[str, NlmevalError] = {}
        with surveying(models, data) as survey:
            viable = [model for model in survey.models if model.name not in survey.needs]
            for model in tracked(viable, "reading the data", len(viable)):
                try:
                    readable.append(Inputs.read(model, data))
                except InputError as error:
                    errors[model.name] = error
        agreed = agreement(survey, readable)
        errors |= agreed.refused | listed.failures
        readable = agreed.remaining(readable)
        if not readable:
            raise _none_is_left(errors)
        return cls(
            readable=readable,
            unreadable={name: str(error) for name, error in errors.items()},
            files=[*listed.files, *readable[0].data.files],
            hashes=[model.content_hash for model in survey.models],
            remarks=[*(note(text, shareable=False) for text in listed.notes), *agreed.remarks],
            needs={name: list(map(str, needs)) for name, needs in survey.needs.items()},
        )

    def named(self, name: str) -> Inputs:
        """Return the model of this name, with its data."""
        return next(each for each in self.readable if each.model.name == name)


def _none_is_left(errors: Mapping[str, NlmevalError]) -> NlmevalError:
    names: dict[str, list[str]] = {}
    for name, error in errors.items():
        names.setdefault(str(error), []).append(name)
    first = next(iter(errors.values()))
    if len(names) == 1 and first.hint:
        return first
    reasons = [f"{listing(own, 3)}: {reason}" for reason, own in names.items()]
    fault = "\n".join(["none of the models can be scored.", *reasons[:_MOST_REASONS]])
    return InputError(fault, "`check`, given the same models and data, drafts what each needs.")
