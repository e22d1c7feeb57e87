"""The cohort and the model."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from nlmeval.base.errors import counted
from nlmeval.model.schema import ModelFile
from nlmeval.report import wording
from nlmeval.report.blocks import Block, Heading, Listing, Paragraph, Table
from nlmeval.report.records import Record, Study
from nlmeval.report.wording import Summary, number


def file_name(path: str) -> str:
    """Without the folders, which say more about the analyst's machine than about the study."""
    return PureWindowsPath(path).name  # which splits at either kind of slash


def data_name(record: Record) -> str:
    return file_name(record.entry["data"]["file"])


def _scored(record: Record) -> str:
    return f"Step {record.number} scored {wording.levels_from_subjects(record.summary)} in {data_name(record)}."


def outside_range(rows: list[Summary]) -> str:
    return "; ".join(
        f"{row['covariate']} {row['range'][0]:g} to {row['range'][1]:g}: {wording.share(row['share'])}"
        for row in rows
        if row["share"]
    )


def _counts(record: Record) -> Iterator[Block]:
    if counts := record.summary["counts"]:
        rows = [[what[0].upper() + what[1:], f"{count:,}"] for what, count in counts.items()]
        yield Table(f"Exclusions and adjustments in all of {data_name(record)}", ["What", "Number"], rows)
    else:
        yield Paragraph(f"No record of {data_name(record)} was excluded or adjusted.")


def cohort(study: Study) -> Iterator[Block]:
    described = {each.cohort: each for each in study.of("score-frozen", "compare")}.values()
    for record in described:
        summary, text = record.summary, _scored(record)
        if summary["n_held_out"]:
            text += f" This leaves out {counted(summary['n_held_out'], 'held-out subject')}."
        if outside := outside_range(summary.get("outside_range", [])):
            text += f" Shares of subjects outside the ranges in which {summary['model_name']} was developed: {outside}."
        yield Paragraph(text)
        rows = [[row["characteristic"], row["value"]] for row in summary["cohort"]]
        note = "Covariates are those of each subject's first record."
        yield Table(f"The cohort of step {record.number}", ["Characteristic", "Value"], rows, 2, note)
        yield from _counts(record)
    counted_files = {each.entry["data"]["hash"] for each in described}
    for data_hash, record in {each.entry["data"]["hash"]: each for each in study.of("evaluate")}.items():
        if data_hash not in counted_files:
            yield Paragraph(_scored(record))
            yield from _counts(record)


def structure_in_words(model: ModelFile) -> str:
    if not model.structure:
        return "an explicit function of time and covariates"
    if model.structure.odes:
        return f"a system of {counted(len(model.structure.odes), 'differential equation')}"
    count = ("one", "two", "three")[(model.structure.compartments or 1) - 1]
    return f"a {count}-compartment model" + " with first-order absorption" * bool(model.structure.absorption)


def _equations(model: ModelFile) -> str:
    odes, initial = (model.structure.odes, model.structure.initial) if model.structure else ({}, {})
    system = [f"d({name})/dt = {text}" for name, text in odes.items()]
    system += [f"{name}(0) = {text}" for name, text in initial.items()]
    system += [
        f"{what} of doses into {name} = {text}"
        for name, dosing in model.dosing.items()
        for what, text in dosing.model_dump(exclude_none=True).items()
    ]
    observed = [
        f"{name}: prediction = {each.prediction}\n  {each.distribution} error, "
        f"SD{' on the log scale' * (each.distribution == 'lognormal')} = {each.sd}"
        for name, each in model.observations.items()
    ]
    for name, each in model.calibration.endpoints.items() if model.calibration else ():
        observed.append(f"{name}: recalibrated, " + ", ".join(f"{key} {number(value)}" for key, value in each))
    return "\n\n".join(filter(None, (model.equations.strip(), "\n".join(system), "\n".join(observed))))


def _parameters(model: ModelFile, folded: bool) -> Iterator[Table]:
    rows = [
        [name, "parameter" + ", fixed" * each.fixed, f"{each.value:g}", number(each.se) if each.se else ""]
        for name, each in model.parameters.items()
    ]
    for name, effect in model.random_effects.items():
        kind = "variance " + (f"between values of {effect.per}" if effect.per else "between subjects")
        rows.append([name, kind, f"{effect.as_variance:.4g}", number(effect.variance_se) if effect.se else ""])
    for kind, pairs in (("covariance", model.covariances), ("correlation", model.correlations)):
        rows += [[f"{first}, {second}", kind, f"{value:g}", ""] for first, second, value in pairs]
    if rows:
        width = 4 if any(row[3] for row in rows) else 3
        header = ["Name", "Kind", "Value", "Reported SE"][:width]
        yield Table(f"Parameters of {model.name}", header, [row[:width] for row in rows], 2, folded=folded)


def models(study: Study) -> Iterator[Block]:
    """Those that were only compared are folded away."""
    found = {
        each.model_dump_json(exclude={"provenance"}): (each, True)
        for record in study.of("compare")
        for each in record.models
    }
    for record in study.of("score-frozen"):
        found[record.models[0].model_dump_json(exclude={"provenance"})] = (record.models[0], False)
    compared = [model for model, folded in found.values() if folded]
    for model in (model for model, folded in found.values() if not folded):
        if len(found) > 1:
            yield Heading(model.name)
        units = [f"{what} in {unit}" for what, unit in model.units if unit]
        covariates = [name + f" ({each.unit})" * bool(each.unit) for name, each in model.covariates.items()]
        text = f"{model.name} is {structure_in_words(model)}" + f", with {wording.series(units)}" * bool(units) + "."
        text += f" Covariates: {wording.series(covariates)}." * bool(covariates)
        yield Paragraph(text + (f" Source: {model.source.rstrip('.')}." if model.source else ""))
        if model.notes:
            yield Paragraph(model.notes, "Notes in the model file.")
        yield Listing(f"Equations of {model.name}", _equations(model))
        yield from _parameters(model, folded=False)
    if compared:
        yield Heading("Models that were only compared")
        rows = [[model.name, structure_in_words(model), model.source or ""] for model in compared]
        yield Table("The compared models", ["Model", "Structure", "Source"], rows, 3)
    for model in compared:
        yield Listing(f"Equations of {model.name}", _equations(model), folded=True)
        yield from _parameters(model, folded=True)
