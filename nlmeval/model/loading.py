"""From whatever was given as a model to a validated `Model`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from nlmeval.base.documents import read_document
from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.mappings import document_from_mapping
from nlmeval.model.definition import Model

# The path of a model file, a built-in model's name, the keys of a model file, or a model that is already loaded.
ModelSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Model


def built_in_models() -> dict[str, Path]:
    """Return the file of each built-in model, by name."""
    return {path.stem: path for path in sorted((Path(__file__).parent / "library").glob("*.yaml"))}


def model_path(argument: str | os.PathLike[str]) -> Path:
    """Return the file that a path or a built-in model's name stands for. An existing file comes first."""
    path = Path(argument)
    if path.exists():
        return path
    name = os.fspath(argument)
    library = built_in_models()
    if name not in library:
        hint = "check the path." if path.suffix else near_miss(name, library)
        raise InputError(f"{name}: no such file, and no built-in model has that name.", hint)
    return library[name]


def load_model(source: ModelSource) -> Model:
    """Load a model from a YAML file, a built-in model's name, or a dict with the keys of a model file.

    A dict is copied, so changing it later does not change the model. A `Model` is returned as it is.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        return Model.from_document(document_from_mapping(source, "model"))
    if not isinstance(source, str | os.PathLike):
        hint = "give the path of a model file, a built-in model's name, or the file's keys as a dict."
        raise InputError(f"a model cannot be read from a value of type {type(source).__name__}.", hint)
    file = model_path(source)
    return replace(Model.from_document(read_document(file)), argument=os.fspath(source), file=file)
