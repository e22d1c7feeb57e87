"""A methods text to start a paper from, which says only what the steps record."""

from collections.abc import Iterator

from nlmeval.base.errors import counted
from nlmeval.report import wording
from nlmeval.report.blocks import Block, Paragraph, Table
from nlmeval.report.evidence import LOOKS
from nlmeval.report.records import Record, Study, Update
from nlmeval.report.sections.inputs import structure_in_words
from nlmeval.report.wording import Summary, series
from nlmeval.scoring.catalogue import EVIDENCE, METRICS, ROW_RULES

_TARGETS = {
    "typical": "the typical prediction (random effects at zero)",
    "marginal": "the marginal prediction (the {point}, integrated over the random effects)",
    "map": "the prediction at the posterior mode of the random effects",
    "eta-mean": "the prediction at the posterior mean of the random effects",
    "posterior": "the posterior prediction (the {point}, integrated over the random effects' posterior)",
}
_USING = {
    "previous": "all of the subject's earlier levels",
    "first": "up to the first {} of the subject's earlier levels",
    "last": "up to the last {} of the subject's earlier levels",
    "before": "the subject's earlier levels from before time {}",
    "earlier": "the subject's levels from earlier values of {}",
    "all": "all of the subject's levels, the predicted one included (a fit, not a forecast)",
}
_RECALIBRATIONS = {"offset": "an offset", "slope": "an intercept and slope", "dispersion": "a dispersion factor"}


def _target(each: Summary, options: Summary) -> str:
    text = _TARGETS[each["target"]].format(point=options["point"].replace("-", " "))
    if "using" in each:
        rule, _, argument = each["using"].partition(":")
        text += f" given {_USING[rule].format(argument)}"
        text += f" available at least {each['lead']:g} h beforehand" if each.get("lead") else ""
    return f"{text}, with {wording.COVARIATES[each['covariates']]}"


def _split(record: Record) -> str:
    options, n = record.options, record.summary["n_held_out"]
    if not record.entry["subjects"].get("sealed"):
        return ""
    if options["holdout_where"]:
        how = f"by the condition {options['holdout_where']}"
    else:
        how = "at random" + (f" within strata of {options['stratify']}" if options["stratify"] else "")
    return f"Beforehand, {counted(n, 'more subject')}, chosen {how}, {'was' if n == 1 else 'were'} held out."


def _scoring(record: Record) -> Iterator[str]:
    summary, options = record.summary, record.options
    data = wording.levels_from_subjects(summary)
    data += f" ({summary['n_censored']:,} censored at a limit of quantification)" * bool(summary["n_censored"])
    if record.command == "compare":
        names = series([model.name for model in record.models]) + ", and their average," * options["average"]
        yield (
            f"The frozen models {names} "
            f"were ranked by {wording.metric_name(options['primary_metric'])} on the same {data}; "
            f"{summary['winner']} ranked first."
        )
    else:
        model = record.models[0]
        source = f" ({model.source.rstrip('.')})" if model.source else ""
        yield f"We evaluated {model.name}{source}, {structure_in_words(model)}, without re-estimation on {data}."
    yield _split(record)
    primary, *others = (_target(each, options) for each in summary["targets"])
    yield f"The primary target was {primary}." + "".join(f" Also scored was {text}." for text in others)
    yield from _uncertainty(record)
    if record.command == "score-frozen":
        yield (
            "Each metric was set beside its range in cohorts simulated from the model on the same design. Normalised "
            f"prediction distribution errors used {summary['npde']['simulations']:,} simulations with "
            f"{summary['npde']['decorrelation'].capitalize()} decorrelation, and a prediction-corrected visual "
            "predictive check was made."
        )


def _uncertainty(record: Record) -> Iterator[str]:
    options = record.options
    yield (
        f"Metrics gave each {'subject' if options['weight'] == 'subject' else 'level'} equal weight, and their "
        f"{wording.level(record.summary)} intervals are expanded percentile intervals from a bootstrap of whole "
        f"subjects (seed {options['seed']})."
    )
    if options["by"]:
        yield f"Scores were also stratified by {series(options['by'])}."
    if record.summary["n_censored"]:
        yield "Censored levels entered the log score and NPDE, but not the prediction errors or coverage."
    if options.get("require"):
        yield f"Acceptance in step {record.number} required {series(options['require'])} throughout the interval."


def _updating(update: Update) -> Iterator[str]:
    if record := update.made:
        summary, options = record.summary, record.options
        start = f"On {counted(summary['n_subjects'], 'subject')}, "
        if summary["update"] == "recalibration":
            parts = series([_RECALIBRATIONS[part] for part in summary["method"].split("+")])
            yield (
                f"{start}the {record.targets[0]} predictions of {summary['model_name']} were recalibrated with {parts} "
                "on the log scale, leaving its parameters unchanged."
            )
        elif summary["converged"]:
            prior = ", with a prior centred on the frozen values" * options["prior"]
            verb = "was" if len(summary["free"]) == 1 else "were"
            yield (
                f"{start}{series(summary['free'])} of {summary['model_name']} {verb} "
                f"re-estimated by the {summary['ofv_method']} method{prior}, with any other parameters fixed "
                f"(standard errors: {summary['standard_errors']})."
            )
            if "bootstrap" in summary:
                yield f"The refit was repeated on {counted(summary['bootstrap']['resamples'], 'resample')} of subjects."
        else:
            yield f"{start}a refit of {series(summary['free'])} was attempted, and failed."
    for record in update.evaluations:
        summary, options = record.summary, record.options
        subjects = counted(summary["n_subjects"], "subject")
        if options["folds"]:
            repeats = f", {options['repeats']} times over" * (options["repeats"] > 1)
            choice = ", the choice of model included," * (record.look(model="frozen").label == "cross_validated")
            how = f"by repeating the whole update{choice} in {options['folds']} folds of {subjects}{repeats}"
        else:
            seen = {"held_out_reused": ", whose outcomes had been seen before"}.get(summary["evidence"], "")
            how = f"on {subjects} outside the update{seen} (look {summary['looks']} at them)"
        fit = ", an individual fit" * (summary["evidence"] == "individual_fit")
        yield (
            f"In step {record.number}, {'the updated model' if update.made else summary['model_name']} was compared "
            f"with the frozen one {how}, using the paired difference in "
            f"{wording.metric_name(options['primary_metric'])} of the {record.targets[0]} target{fit}."
        )
        yield from _uncertainty(record)


def _sentences(study: Study) -> Iterator[str]:
    if study.of("plan"):
        n = len(study.history.deviations())
        departures = f"the study's record lists {counted(n, 'deviation')} from it" if n else "no step deviated from it"
        yield f"An analysis plan was registered in the study's manifest; {departures}."
    for record in study.of("compare", "score-frozen"):
        yield from _scoring(record)
    for update in study.updates:
        yield from _updating(update)
    versions = [entry["versions"] for entry in study.history.entries]
    ours, python = (series(list(dict.fromkeys(each[name] for each in versions))) for name in ("nlmeval", "python"))
    yield f"Analyses used nlmeval {ours} on Python {python}."


def methods(study: Study) -> Iterator[Block]:
    scoring = [record for record in study.records if "scores" in record.summary]
    if not scoring:
        return
    yield Paragraph(" ".join(dict.fromkeys(filter(None, _sentences(study)))))
    used = {row["evidence"] for record in scoring for row in record.summary["scores"]}
    yield Table(
        "Kinds of evidence in this report",
        ["Shown as", "In the files", "Meaning"],
        [
            [look, label, EVIDENCE[label][0].upper() + EVIDENCE[label][1:] + "."]
            for label, look in LOOKS.items()
            if label in used
        ],
        3,
    )
    rows = [
        [
            wording.metric_title(name),
            each.formula,
            ROW_RULES[each.rows],
            "lower" if each.ideal is None else f"{each.ideal:g}",
        ]
        for name, each in METRICS.items()
    ]
    note = (
        "O is observed, P predicted and PE = 100 (P − O) / O, so a positive error is an overprediction. F and p are "
        "the predictive distribution and density."
    )
    yield Table("Definitions of the metrics", ["Metric", "Formula", "Computed on", "Ideal"], rows, 3, note, folded=True)
