"""Import a model of nlmixr2 or mrgsolve. The file is parsed, and never run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from nlmeval.base import spelling
from nlmeval.base.destinations import require_safe
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.formats.loading import IMPORTED_SUFFIXES
from nlmeval.formats.model_file import write_all
from nlmeval.formats.source import Source
from nlmeval.formats.translation import Translation
from nlmeval.model.definition import Model
from nlmeval.model.divided_doses import JOINT, divided_doses


class Imported(NamedTuple):
    """A translated model, and what the user should know about it."""

    model: Model
    notes: list[str]


@immutable
class ImportedFile:
    """The model file that an import wrote, the covariates that it needs, and what the user should know about it."""

    model: Path
    covariates: list[str]
    notes: list[str]


def import_nlmixr2(
    file: str | Path, out: str | Path, function: str | None = None, observed: str | None = None
) -> ImportedFile:
    """Translate an nlmixr2 or rxode2 model function, and write the model to `out`.

    `function` chooses among several models in one file, and `observed` the one endpoint or variable to predict.
    Nothing is written after an InputError, which lists what cannot be translated exactly.
    """
    return _written(read_nlmixr2(Path(file), function, observed), Path(file), Path(out))


def import_mrgsolve(
    file: str | Path, out: str | Path, covariates: str | Sequence[str] | None = None, observed: str | None = None
) -> ImportedFile:
    """Translate an mrgsolve model, and write it to `out`.

    `covariates` names the entries of $PARAM that the data supply, or is "none". It is needed unless the file marks
    them. `observed` names the variable that holds an observation, if that is not plain. Nothing is written after an
    InputError, which lists what cannot be translated exactly.
    """
    if isinstance(covariates, str):
        covariates = [] if covariates.lower() == "none" else covariates.replace(",", " ").split()
    return _written(read_mrgsolve(Path(file), covariates, observed), Path(file), Path(out))


def read_nlmixr2(path: Path, function: str | None = None, observed: str | None = None) -> Imported:
    """Translate an nlmixr2 model in memory."""
    from nlmeval.formats.nlmixr2.translation import translate

    return _read(path, lambda source: translate(source, function, observed))


def read_mrgsolve(path: Path, covariates: Sequence[str] | None = None, observed: str | None = None) -> Imported:
    """Translate an mrgsolve model in memory."""
    from nlmeval.formats.mrgsolve.translation import translate

    return _read(path, lambda source: translate(source, covariates, observed))


def _read(path: Path, translate: Callable[[Source], Translation]) -> Imported:
    source = Source(path)
    try:
        model = translate(source).model()
    except RecursionError:
        raise source.error(0, "its code nests too deeply.", "split the longest expressions.") from None
    for group in divided_doses(model):
        source.note(
            f"A dose is divided between {' and '.join(group)}. For data with one record for each dose, state "
            f"`dose_compartment: {JOINT.join(group)}` in their description."
        )
    return Imported(model, source.notes)


def _written(imported: Imported, file: Path, out: Path) -> ImportedFile:
    asked = spelling.option("out", str(out))
    require_safe(out, asked, [file])
    if out.suffix.lower() in IMPORTED_SUFFIXES:
        raise InputError(f"{asked}: the model file is YAML, but would be read as code.", "end its name in .yaml.")
    write_all({out: imported.model.to_yaml()})
    columns = dict.fromkeys([*imported.model.spec.covariates, *imported.model.occasion_columns])
    return ImportedFile(out, list(columns), imported.notes)
