"""From a MODEL argument to a model: a YAML file, or a built-in's name."""

from pathlib import Path

from nlmeval.base.documents import read_document
from nlmeval.base.errors import InputError, near_miss
from nlmeval.model.definition import Model


def built_in_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "library").glob("*.yaml"))}


def model_path(argument: str | Path) -> Path:
    path = Path(argument)
    if path.exists():
        return path
    library = built_in_models()
    if str(argument) not in library:
        hint = "check the path." if path.suffix else near_miss(str(argument), library)
        raise InputError(f"{argument}: no such file, and no built-in model has that name.", hint)
    return library[str(argument)]


def load_model(argument: str | Path) -> Model:
    return Model.from_document(read_document(model_path(argument)))
