"""What every result has."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import polars as pl
from pydantic import ConfigDict, JsonValue, PrivateAttr, computed_field

from nlmeval.base.errors import Exit
from nlmeval.data.characteristics import Count
from nlmeval.model.schema import Units
from nlmeval.results.files import Chunks, File
from nlmeval.results.records import Record, Remark
from nlmeval.specs.evidence import Evidence

T = TypeVar("T")

Messages = list[tuple[Literal["note", "warning", "error"], str]]


class Result(Record):
    """What a command gives. Printed, or left at the end of a notebook cell, it shows what the command would print."""

    command: ClassVar[str]

    def summary(self) -> dict[str, JsonValue]:
        """What the command prints with `--json`."""
        return {"command": self.command} | self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def messages(self) -> Messages:
        """What a user must be told beside the result itself, each with its kind."""
        return []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.summary() == other.summary()

    def __repr__(self) -> str:
        from nlmeval.report.display import as_text

        return as_text(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from nlmeval.report.display import as_html

        return as_html(self)


class StepResult(Result):
    """A result that a study can store: as summary.json, and a file for each attribute that is a `File`."""

    model_config = ConfigDict(ignored_types=(File,))
    main_file: ClassVar[str] = "scores"  # the one that `out` copies

    # The study fills in these, and its paths work from the working folder.
    format: int | None = None
    step: int | None = None
    directory: str | None = None
    files: dict[str, str] = {}  # noqa: RUF012  (pydantic copies it)
    exit_code: Exit = Exit.DONE

    _contents: dict[str, Any] = PrivateAttr(default_factory=dict)
    _paths: dict[str, Path] = PrivateAttr(default_factory=dict)
    _repeated: bool = PrivateAttr(default=False)

    @property
    def repeated(self) -> bool:
        """Whether the study already had this step, so that nothing was computed."""
        return self._repeated

    @property
    def headline(self) -> str:
        """The outcome in a few words, for a list of steps."""
        raise NotImplementedError

    @property
    def evidence_labels(self) -> list[Evidence]:
        """The labels of its scores, each once."""
        return []

    def updated(self, **fields: object) -> Self:
        """A copy with these fields changed."""
        result = self.model_copy(update=fields)
        result._contents = dict(self._contents)
        return result

    def with_files(self, **contents: object) -> Self:
        """A copy that holds these tables or models too. None stands for one that was not made."""
        result = self.updated()
        for attribute, content in contents.items():
            if content is not None:
                result._contents[attribute] = getattr(type(self), attribute).conformed(content)
        return result

    def with_each_table(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Self:
        """A copy in which every table that it holds has been changed in this way."""
        result = self.updated()
        for attribute, content in self._contents.items():
            if isinstance(content, pl.DataFrame):
                result._contents[attribute] = change(content)
        return result

    def content_of(self, file: File[T]) -> T:
        if file.attribute in self._contents:
            content: T = self._contents[file.attribute]
            return content.whole() if isinstance(content, Chunks) else content  # type: ignore[return-value]
        if file.stem not in self._paths:
            return file.absent()
        content = file.read(self._paths[file.stem])
        self._contents[file.attribute] = content
        return content

    def has(self, attribute: str) -> bool:
        """Whether this table or model was made."""
        return attribute in self._contents or attribute in self._paths

    def write_file(self, attribute: str, path: Path) -> None:
        getattr(type(self), attribute).write(self._contents[attribute], path)

    def write_files(self, folder: Path) -> None:
        for attribute, content in self._contents.items():
            self.write_file(attribute, folder / getattr(type(self), attribute).name_for(content))

    def located(self, folder: Path, names: list[str], repeated: bool = False) -> Self:
        """A copy that knows the step's folder, and reads from there what it does not hold."""
        files = {Path(name).stem: folder / name for name in names}
        result = self.updated(directory=str(folder), files={stem: str(path) for stem, path in files.items()})
        result._paths = {stem: path.absolute() for stem, path in files.items()}
        result._repeated = repeated
        # Reading a simulation back is quicker than making it again.
        result._contents = {name: each for name, each in result._contents.items() if not isinstance(each, Chunks)}
        return result


class Analysis(StepResult):
    """The result of running a model on data."""

    model_name: str
    model_hash: str
    units: Units
    n_subjects: int
    n_observations: int
    n_censored: int
    n_above_limit: int = 0  # of those
    n_held_out: int = 0  # those that the study kept from it
    adjustments: list[Count]  # what reading the file excluded, carried or found missing
    remarks: list[Remark]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[str, int]:
        return {each.what: each.number for each in self.adjustments}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        return [remark.text for remark in self.remarks if remark.kind == "warning"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        return [remark.text for remark in self.remarks if remark.kind == "note"]

    def messages(self) -> Messages:
        notes = [*(f"{each.what}: {each.number:,}" for each in self.adjustments), *self.notes]
        return [*(("note", text) for text in notes), *(("warning", text) for text in self.warnings)]
