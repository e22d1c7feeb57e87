"""The keys of a data description, and the column names that have a fixed meaning."""

import io
import re
import unicodedata
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from nlmeval.base.documents import Section, Text
from nlmeval.data.model_keys import DoseCompartment, ModelKeys
from nlmeval.data.nmtran.options import DataOptions
from nlmeval.data.time_keys import EpisodeGap, TimeFormat, TimeOrigin
from nlmeval.data.zones import time_zone

DOSING_COLUMNS = ("AMT", "RATE", "DUR", "II", "ADDL", "SS")
NUMBER_COLUMNS = ("TIME", "DV", "EVID", "MDV", "CENS", "LLOQ", "ULOQ", "AVAILABLE", *DOSING_COLUMNS)
# NONMEM's labels for the date, each with its order of day, month and year. Outside NONMEM, DATE may have any order.
DATE_ORDERS = {"DATE": "", "DAT1": "dmy", "DAT2": "ymd", "DAT3": "ydm"}
STANDARD_COLUMNS = ("ID", "EPISODE", *DATE_ORDERS, "CMT", "DVID", *NUMBER_COLUMNS)


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


Texts = Annotated[list[Text], BeforeValidator(_as_list)]  # one text may be written without brackets


def _as_table(value: object) -> object:
    return {"file": value} if isinstance(value, str) else value


MAX_TABLES = 1_000  # years of monthly exports of each kind
_NEED_SORTING = ("same_time", "conflicts", "repeats", "match_ids", "unit_columns")


class Pivot(Section):
    """The columns of a table that has a row for each test, as docs/hospital-tables.md explains."""

    name: Text
    value: Text
    unit: Text | None = None


class Description(Section):
    """The keys of a data description, which docs/data.md explains."""

    file: Text | None = None  # `opening` requires one for each table
    tables: list[Annotated["Description", BeforeValidator(_as_table)]] = Field(default=[], max_length=MAX_TABLES)
    sheet: Text | None = None
    encoding: Text | None = None
    hidden_rows: Literal["keep", "omit"] | None = None
    reader: Literal["nm-tran"] | None = None
    names: list[Text] = Field(default=[], max_length=2_000)
    comment: Texts = Field(default=["#"], max_length=20)
    data_options: Text = Field(default="")
    columns: dict[str, Text] = Field(default={})
    ignore: Texts = Field(default=[])
    decimal: Literal["point", "comma"] | None = None
    missing: Texts = Field(default=[])
    recode: dict[str, dict[str, Text]] = Field(default={})
    units: dict[str, Text] = Field(default={})
    timezone: Text | None = None
    date_format: Text | None = None
    time_format: TimeFormat | None = None
    time_origin: TimeOrigin | None = None
    episode_gap: EpisodeGap | None = None
    dv_scale: Literal["linear", "log"] = "linear"
    derive: dict[str, Text] = Field(default={}, max_length=200)
    exclude: Texts = Field(default=[], max_length=200)
    exclude_subjects: Texts = Field(default=[], max_length=200)
    exclude_without: Texts = Field(default=[], max_length=200)
    pivot: Pivot | None = None
    unit_columns: dict[str, Text] = Field(default={})
    sort: bool = False
    same_time: Literal["level-first", "dose-first"] | None = None
    conflicts: Literal["mean", "omit"] | None = None
    repeats: Literal["once", "each"] | None = None
    match_ids: Literal["exact", "loose"] | None = None
    cohort: Text | None = None
    dose_compartment: DoseCompartment | None = None
    models: dict[str, ModelKeys] = Field(default={}, max_length=10_000)

    @field_validator("comment")
    @classmethod
    def _single_characters(cls, marks: list[str]) -> list[str]:
        if any(len(mark) != 1 or not mark.isprintable() for mark in marks):
            raise ValueError('each mark is one character, such as C, "#" or "@".')
        return marks

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name or "utf-8")  # unlike `codecs.lookup`, it accepts only those for text
        except (LookupError, ValueError):
            raise ValueError(f"{name} is not a known encoding: write one such as utf-8, cp1251 or shift_jis.") from None
        return name

    @field_validator("date_format")
    @classmethod
    def _known_order(cls, text: str | None) -> str | None:
        if text is not None and date_order(text) not in ("dmy", "mdy", "ymd", "ydm"):
            raise ValueError("must give the order of day, month and year, such as DD/MM/YYYY.")
        return text

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if time_zone(name or "") is None:
            raise ValueError(f"{name} is not a known time zone: write one such as Europe/Berlin or UTC.")
        return name

    @field_validator("data_options")
    @classmethod
    def _known_options(cls, text: str, info: ValidationInfo) -> str:
        if not info.data.get("reader"):
            raise ValueError("these are the options of $DATA, and need `reader: nm-tran`.")
        DataOptions().read(text)
        return text

    @model_validator(mode="after")
    def _fit_for_the_reader(self) -> Self:
        if self.reader:
            if not self.names or len(set(map(name_key, self.names))) < len(self.names):
                raise ValueError("`reader: nm-tran` needs `names`, with a different one for each item, as in $INPUT.")
            for key in ("sheet", "decimal", "timezone", "time_format", "time_origin", "episode_gap"):
                if getattr(self, key):
                    raise ValueError(f"`reader: nm-tran` knows no `{key}`: remove one of the two.")
        return self

    @field_validator("tables")
    @classmethod
    def _plain_tables(cls, tables: list["Description"]) -> list["Description"]:
        if not tables:
            raise ValueError("lists no table.")
        if any(table.tables for table in tables):
            raise ValueError("a table cannot list further `tables`: put them all in one list.")
        return tables

    @property
    def is_sorted(self) -> bool:
        """Whether the records are put in order, and not taken in the file's."""
        return self.sort or self.is_an_export

    @property
    def is_an_export(self) -> bool:
        """Whether the rows are raw, and may hold what is no record. One table that is only sorted keeps them all."""
        return bool(self.tables or self.pivot)

    def fault_in_sorting(self) -> tuple[str, str] | None:
        """Return a key that contradicts whether the records are sorted, and how. This is for the top level alone."""
        if not self.is_sorted:
            stated = [key for key in _NEED_SORTING if getattr(self, key)]
            return (stated[0], "needs `tables`, or `sort: true`.") if stated else None
        if "sort" in self.model_fields_set and not self.sort:
            return "sort", "tables that are joined or pivoted are always sorted."
        if any(each.reader for each in (self, *self.tables)):
            return "tables" if self.tables else "reader", "`reader: nm-tran` takes one file, in its own order."
        return None

    def stated(self, mode: Literal["python", "json"] = "python") -> dict[str, Any]:
        """Return the keys that differ from their defaults, without the names of files, which do not bear on results."""
        if self.model_fields_set <= {"file"}:  # a bare table is spared the building of this class's schema
            return {}
        without_files = {"file": True, "tables": {"__all__": {"file"}}}
        return self.model_dump(mode=mode, exclude=without_files, exclude_defaults=True)  # type: ignore[arg-type]


def date_order(date_format: str | None) -> str:
    """Return the order of day, month and year in a date format.

    >>> date_order("%d/%m/%Y %H:%M"), date_order("MM-DD-YY"), date_order(None)
    ('dmy', 'mdy', '')
    """
    letters = (date_format or "").lower().replace("b", "m")  # %b is the name of a month
    return "".join(dict.fromkeys(re.findall("[dmy]", letters)))


@lru_cache(maxsize=4096)  # every search for a column asks for the keys of all the others
def name_key(name: str) -> str:
    """Return a key that is equal for column names that differ only in letter case and spacing.

    >>> name_key(" Weight\\n(kg) ")
    'weight (kg)'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
