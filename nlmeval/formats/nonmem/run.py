"""The files of one run, and the steps from them to a proven model."""

import tempfile
from pathlib import Path
from typing import Any

from nlmeval.base import spelling
from nlmeval.base.documents import parse_document, to_yaml
from nlmeval.base.errors import InputError, NumericalError
from nlmeval.base.files import replacing
from nlmeval.data.dataset import Dataset
from nlmeval.data.reader import read_dataset
from nlmeval.formats.nonmem.control import read_control_stream
from nlmeval.formats.nonmem.description import data_file, describe_data
from nlmeval.formats.nonmem.importer import Proof
from nlmeval.formats.nonmem.items import read_items
from nlmeval.formats.nonmem.model_file import model_content
from nlmeval.formats.nonmem.outputs import find_estimates, find_table, read_estimates, read_predictions
from nlmeval.formats.nonmem.parameters import read_parameters, with_estimates
from nlmeval.formats.nonmem.proof import observed_records, prove
from nlmeval.formats.nonmem.translation import Translation, translate
from nlmeval.model.definition import Model


class Run:
    """A control stream with its estimates, table and data. Those not given are looked for where the stream says."""

    def __init__(self, control: Path, table: Path | None, estimates: Path | None) -> None:
        self.stream = stream = read_control_stream(control)
        self._must_prove = table is not None
        self._table = table or find_table(stream)
        self._data = data_file(stream)
        ext = estimates or find_estimates(stream)
        self._inputs = [path for path in (control, ext, self._table, self._data) if path and path.exists()]
        self._items = read_items(stream)
        self._parameters = read_parameters(stream)
        self.estimates = read_estimates(ext) if ext else None
        if self.estimates:
            self._parameters = with_estimates(self._parameters, self.estimates, stream)
        elif estimates:
            raise InputError(f"{estimates}: holds no final estimates.", "give the .ext file of a run that finished.")
        else:
            reason = f"{ext} holds no final estimates" if ext else "No .ext file was found"
            stream.note(
                f"{reason}, so the model has the control stream's INITIAL values. "
                f"Give the results with {spelling.option('ext')}."
            )

    def write(self, out: Path) -> tuple[Path | None, Proof | None]:
        """Translate, prove and write the model. Return the description's path and the proof, where there are such."""
        beside = out.with_name(f"{out.stem}.data.yaml")
        for path in (out, beside):
            is_an_input = path.exists() and any(path.samefile(each) for each in self._inputs)
            if path.is_dir() or is_an_input:
                raise InputError(
                    f"{path}: is a folder or one of the run's own files.", f"choose another {spelling.option('out')}."
                )
        translation = self._translation()
        texts = {out: to_yaml(self._heading() | model_content(translation))}
        model = Model.from_document(parse_document(texts[out], f"the model from {self.stream.path}"))
        try:
            texts[beside] = to_yaml(self._description(translation, out.parent))
        except InputError as error:
            self.stream.note(f"No data description was written: {error.message}")
        proof = self._proof(translation, model)
        try:
            for path, text in reversed(texts.items()):  # the model last, as Make's target
                with replacing(path) as draft:
                    draft.write_text(text, "utf-8")
        except OSError as error:
            raise InputError(
                f"{path}: cannot be written: {error.strerror}.", f"choose another {spelling.option('out')}."
            ) from None
        description = beside if beside in texts else None
        return description, proof

    def _heading(self) -> dict[str, str]:
        title = " ".join(word for record in self.stream.all("PROBLEM") for word in record.code.split())
        values = f"final estimates from {self.estimates.path.name}" if self.estimates else "INITIAL values only"
        source = f"NONMEM control stream {self.stream.path.name}; {values}"
        heading = {"name": self.stream.path.stem, "source": source}
        if title:
            heading["notes"] = title
        return heading

    def _translation(self) -> Translation:
        """Translate, and if the data has CMT translate again, since only the data says which ones are observed."""
        first = translate(self.stream, self._items, self._parameters, set())
        if not self._items.has("CMT"):
            return first
        # Reading data needs a model. This one accepts any dose to any of the compartments.
        blank = {
            "name": "blank",
            "structure": {"odes": dict.fromkeys(first.compartments.names, 0)},
            "dosing": {name: {"duration": 1, "rate": 1} for name in first.compartments.names},
            "observations": {"level": {"prediction": 1, "sd": 1}},
        }
        try:
            data = self._dataset(first, Model.from_content(blank, "blank"), without="derive")
        except InputError:
            return first
        codes = data.table["CMT"].filter(observed_records(data))
        observed = {code or 0.0 for code in codes.cast(float, strict=False).unique()}
        return translate(self.stream, self._items, self._parameters, observed)

    def _description(self, translation: Translation, folder: Path) -> dict[str, Any]:
        if self._data is None:
            raise InputError("$DATA names no file.")
        return describe_data(translation, self._data, folder)

    def _dataset(self, translation: Translation, model: Model, without: str = "") -> Dataset:
        """Read the run's data through a temporary description, leaving out the key `without`."""
        if self._data and not self._data.is_file():
            raise InputError(f"{self._data}, the run's data, was not found.", "put it there, or correct $DATA.")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.yaml")
            content = self._description(translation, Path(folder))
            content["file"] = str(Path(folder, content["file"]).resolve())
            path.write_text(to_yaml({key: value for key, value in content.items() if key != without}), "utf-8")
            try:
                return read_dataset(path, model)
            except InputError as error:
                raise InputError(error.message.replace(str(path), "the data description"), error.hint) from None

    def _proof(self, translation: Translation, model: Model) -> Proof | None:
        """Compare with the table. One that was asked for must be compared; one that was merely found need not be."""
        try:
            data = self._dataset(translation, model)
            if self._table is None:
                raise InputError(
                    f"no table with PRED for every record was found. Give one with {spelling.option('table')}."
                )
            printed = read_predictions(self.stream, self._table)
            if not printed:
                raise InputError(f"{self._table}: has no PRED column.", "add PRED to $TABLE.")
            return prove(self.stream, model, data, self._table, printed)
        except InputError as error:
            if self._must_prove and self._data and self._data.is_file():
                raise
            reason = error.message
        except NumericalError:
            lacks_final_estimates = not self.estimates and self._table and self._was_estimated()
            if self._must_prove or not lacks_final_estimates:
                raise
            reason = "its table was computed from final estimates, which were not found."
        self.stream.note(f"The model was not checked against NONMEM's predictions: {reason}")
        return None

    def _was_estimated(self) -> bool:
        return any(record.option(r"MAX\w*") != "0" for record in self.stream.all("ESTIMATION"))
