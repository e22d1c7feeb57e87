"""Finding each subject in all the tables, and counting those who are missing from some."""

from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, counted, listing
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import flags
from nlmeval.data.findings import Findings
from nlmeval.data.intake import note_removal, without_zeros_or_case
from nlmeval.data.joining.kinds import GIVES_COVARIATES, IS_DOSE, IS_RESET_AND_DOSE, IS_SAMPLE, Kinds
from nlmeval.data.joining.part import Part
from nlmeval.data.table import SHOWN_PER_KIND


@immutable
class Subjects:
    """The IDs of all the tables, in the order of the joined one."""

    ids: pl.Series
    of_rows: list[Ints]  # for each table, the position of each row's ID

    def having(self, table: int, rows: Bools | slice = slice(None)) -> Bools:
        """Flag the subjects who have any of these rows of a table."""
        found = np.zeros(len(self.ids), np.bool_)
        found[self.of_rows[table][rows]] = True
        return found


def match_ids(parts: list[Part], rule: str | None, excluded: set[str]) -> tuple[Subjects, Bools]:
    """Number the subjects, and flag those whom a table's `exclude_subjects` has named."""
    listed = [part.table.text("ID").unique().alias("id") for part in parts]
    ids = pl.concat([*listed, pl.Series("id", sorted(excluded), pl.String)]).unique().to_frame()
    ids = ids.with_columns(key=without_zeros_or_case(pl.col("id")), length=pl.col("id").str.len_chars())
    # The longest spelling stands for the others, since it is leading zeros that spreadsheets drop.
    usual = pl.col("id").sort_by("length", "id", descending=[True, False]).first().over("key")
    has_look_alikes = ids["key"].is_duplicated().any()
    ids = ids.with_columns(final=usual if rule == "loose" and has_look_alikes else pl.col("id"))
    if rule is None and has_look_alikes:
        _refuse_look_alikes(parts, listed, ids.filter(pl.col("key").is_duplicated()))
    final = ids.select(pl.col("final").unique()).sort(pl.col("final").str.len_chars(), "final")["final"]
    numbers = ids["final"].replace_strict(final, pl.int_range(len(final), eager=True))
    spellings = pl.Enum(ids["id"])
    of_rows = [numbers.to_numpy()[part.table.text("ID").cast(spellings).to_physical().to_numpy()] for part in parts]
    is_excluded = flags(final.is_in(ids.filter(pl.col("id").is_in(sorted(excluded)))["final"].to_list()))
    return Subjects(final.alias("cell"), of_rows), is_excluded


def _refuse_look_alikes(parts: list[Part], listed: list[pl.Series], alike: pl.DataFrame) -> None:
    """Refuse 007 in one table against 7 in another. If one table has both, they are two subjects."""
    found = pl.concat([ids.to_frame().with_columns(table=position) for position, ids in enumerate(listed)])
    found = found.join(alike, on="id").filter((pl.len().over("key", "table") == 1).all().over("key"))
    found = found.filter(pl.col("id").n_unique().over("key") > 1).sort("key", "table")
    keys = found["key"].unique(maintain_order=True)
    if keys.is_empty():
        return
    messages = []
    for key in keys.head(SHOWN_PER_KIND):
        first, second, *_ = found.filter(key=key).unique("id", keep="first", maintain_order=True).iter_rows(named=True)
        table = parts[second["table"]].table
        place = table.place(int(flags(table.text("ID") == second["id"]).argmax()))
        messages.append(f"{place}: this ID looks like {first['id']:.40} in {parts[first['table']].table.source}.")
    if len(keys) > SHOWN_PER_KIND:
        messages.append(f"The same for {counted(len(keys) - SHOWN_PER_KIND, 'more ID')}.")
    hint = "state `match_ids: loose` if leading zeros and letter case make no difference, or else `match_ids: exact`."
    raise InputError("\n".join(messages), hint)


def subjects_to_keep(
    parts: list[Part], kinds: list[Kinds], subjects: Subjects, is_excluded: Bools, needs_doses: bool, findings: Findings
) -> Bools:
    """Flag the subjects who have what a prediction needs, and count the others. `kinds` covers the first tables.

    Those are the tables with times. Someone who is in a table of subjects or of covariates alone has no records.
    """

    def with_rows(*wanted: int) -> Bools:
        found = [subjects.having(table, np.isin(own, wanted)) for table, own in enumerate(kinds)]
        return np.asarray(np.any(found, axis=0))

    def note(left_out: Bools, reason: str) -> None:
        for part, own in zip(parts, subjects.of_rows, strict=True):
            note_removal(replace(part.table, findings=findings), left_out[own], reason, of_subjects=True)

    def leave_out(left_out: Bools, why: str, warns: bool) -> None:
        left_out = left_out & kept
        findings.count(f"subjects left out, with {why}", int(left_out.sum()))
        if warns and left_out.any():
            tables = [
                part.table.source for table, part in enumerate(parts) if (subjects.having(table) & left_out).any()
            ]
            who = f"{counted(int(left_out.sum()), 'subject')} ({listing(subjects.ids.filter(left_out).to_list())})"
            findings.warnings.append(f"{listing(list(dict.fromkeys(tables)))}: {who} left out, with {why}.")
        note(left_out, f"with {why}")
        kept[left_out] = False

    kept = ~is_excluded
    note(is_excluded, "by a rule of another table")  # which has been noted before, and so gets these rows too
    if len(parts) == 1:
        return kept
    has_dose = with_rows(IS_DOSE, IS_RESET_AND_DOSE)
    has_sample = with_rows(IS_SAMPLE)
    leave_out(~with_rows(*range(GIVES_COVARIATES)), "neither a dose nor a level in any table", warns=False)
    if needs_doses and has_dose.any():
        leave_out(~has_dose, "levels but no dose in any table", warns=True)
    if len(kinds) < len(parts) and has_sample.any():
        is_described = np.any([subjects.having(table) for table in range(len(kinds), len(parts))], axis=0)
        leave_out(~has_sample & ~is_described, "doses but no level, and in no table of subjects", warns=True)
    if not kept.any() or (has_sample.any() and not (has_sample & kept).any() and not is_excluded.any()):
        examples = [f"{part.table.source} has {listing(_some_ids(part))}" for part in parts]
        hint = "map the same kind of ID in every table, or `recode` one kind as the other."
        raise InputError(f"no subject has both doses and levels: {'; '.join(examples)}.", hint)

    for label in dict.fromkeys(part.label for part in parts):
        is_there = np.any([subjects.having(table) for table, part in enumerate(parts) if part.label == label], axis=0)
        findings.count(f"subjects who are not in {label}", int((kept & ~is_there).sum()), "subjects not in every table")
    return kept


def _some_ids(part: Part) -> list[str]:
    return part.table.text("ID").unique().sort().to_list()
