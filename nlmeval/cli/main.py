"""The commands. Each passes its arguments on by name, and imports its work only when it runs."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from nlmeval import __version__
from nlmeval.base.errors import Exit, NlmevalError
from nlmeval.cli import parameters as p

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_STEPS, _STUDY, _INPUTS = "Steps, in order", "The whole study", "Models and data"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nlmeval {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Does a population PK model hold on your patients, what is the smallest fix, and does that fix help?"""


def _perform(command: str, arguments: dict[str, Any]) -> None:
    from nlmeval.cli.actions import perform

    try:
        code = perform(command, arguments)
    except NlmevalError as error:
        print(f"error: {error}", file=sys.stderr)
        code = error.exit_code
    except BrokenPipeError:
        raise
    except OSError as error:
        print(f"error: {error.filename or 'a file'}: {error.strerror or error}.", file=sys.stderr)
        code = Exit.INVALID_INPUT
    raise typer.Exit(code)


# fmt: off
@app.command(rich_help_panel=_STEPS)
def predict(
    model: p.Model, data: p.Data, targets: p.Targets = None, using: p.Using = None, lead: p.Lead = None,
    covariates: p.Covariates = None, point: p.Point = None, level: p.Level = None, auc: p.Auc = None,
    bands: p.Bands = None, study: p.Study = p.DEFAULT_STUDY, out: p.Out = None, json: p.Json = False,
    seed: p.Seed = None, workers: p.Workers = None,
) -> None:
    """Predict for a stated target (default: typical). This is not a look at the outcomes."""
    _perform("predict", locals())


@app.command(rich_help_panel=_STEPS)
def score_frozen(
    model: p.Model, data: p.Data, targets: p.Targets = None, using: p.Using = None, lead: p.Lead = None,
    covariates: p.Covariates = None, point: p.Point = None, level: p.Level = None, weight: p.Weight = None,
    by: p.By = None, require: p.Require = None, holdout: p.Holdout = None, holdout_where: p.HoldoutWhere = None,
    stratify: p.Stratify = None, revises: p.Revises = None, study: p.Study = p.DEFAULT_STUDY, out: p.Out = None,
    json: p.Json = False, junit: p.Junit = None, seed: p.Seed = None, workers: p.Workers = None,
) -> None:
    """Score the untouched model (default: typical and posterior), and perhaps seal a hold-out."""
    _perform("score-frozen", locals())


@app.command(rich_help_panel=_STEPS)
def recalibrate(
    model: p.Model, data: p.Data, method: p.Method = None, df_correction: p.DfCorrection = False,
    targets: p.Targets = None, using: p.Using = None, lead: p.Lead = None, covariates: p.Covariates = None,
    point: p.Point = None, level: p.Level = None, weight: p.Weight = None, study: p.Study = p.DEFAULT_STUDY,
    out: p.Out = None, json: p.Json = False, seed: p.Seed = None, workers: p.Workers = None,
) -> None:
    """Correct one target's predictions (default: typical), leaving the parameters alone."""
    _perform("recalibrate", locals())


@app.command(rich_help_panel=_STEPS)
def refit(
    model: p.Model, data: p.Data, free: p.Free, prior: p.Prior = False, prior_width: p.PriorWidth = None,
    bootstrap: p.Bootstrap = None, level: p.Level = None, study: p.Study = p.DEFAULT_STUDY, out: p.Out = None,
    json: p.Json = False, seed: p.Seed = None, workers: p.Workers = None, scheduler: p.Scheduler = None,
) -> None:
    """Estimate the named parameters again."""
    _perform("refit", locals())


@app.command(rich_help_panel=_STEPS)
def evaluate(
    model: p.Model, data: p.Data, folds: p.Folds = None, repeats: p.Repeats = None, targets: p.Targets = None,
    using: p.Using = None, lead: p.Lead = None, covariates: p.Covariates = None, point: p.Point = None,
    level: p.Level = None, auc: p.Auc = None, bands: p.Bands = None, weight: p.Weight = None, by: p.By = None,
    require: p.Require = None, primary_metric: p.PrimaryMetric = None, study: p.Study = p.DEFAULT_STUDY,
    out: p.Out = None, json: p.Json = False, junit: p.Junit = None, seed: p.Seed = None, workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> None:
    """Score an updated model against its frozen one, on subjects that the update never saw."""
    _perform("evaluate", locals())


@app.command(rich_help_panel=_STUDY)
def run(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="A YAML plan.")], study: p.Study = p.DEFAULT_STUDY,
    figures: p.Figures = None, no_individuals: p.NoIndividuals = False, out: p.Out = None, json: p.Json = False,
    junit: p.Junit = None, workers: p.Workers = None, scheduler: p.Scheduler = None,
) -> None:
    """Run a prespecified study, ending in its report."""
    _perform("run", locals())


@app.command(rich_help_panel=_STUDY)
def report(
    figures: p.Figures = None, no_individuals: p.NoIndividuals = False, study: p.Study = p.DEFAULT_STUDY,
    out: p.Out = None, json: p.Json = False, workers: p.Workers = None,
) -> None:
    """Write the study as one self-contained page."""
    _perform("report", locals())


@app.command(rich_help_panel=_STUDY)
def status(study: p.Study = p.DEFAULT_STUDY, json: p.Json = False) -> None:
    """Show the steps so far, and the next one."""
    _perform("status", locals())


@app.command(rich_help_panel=_STUDY)
def verify(study: p.Study = p.DEFAULT_STUDY, json: p.Json = False) -> None:
    """Check the study against its hashes."""
    _perform("verify", locals())


@app.command(rich_help_panel=_INPUTS)
def check(
    model: p.Model, data: p.Data, study: p.Study = p.DEFAULT_STUDY, json: p.Json = False, workers: p.Workers = None
) -> None:
    """See whether a model and a dataset fit together. Safe before the split."""
    _perform("check", locals())


@app.command(rich_help_panel=_INPUTS)
def compare(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="YAML files or built-in models.")],
    data: p.Data, average: p.Average = False, targets: p.Targets = None, using: p.Using = None, lead: p.Lead = None,
    covariates: p.Covariates = None, point: p.Point = None, level: p.Level = None, auc: p.Auc = None,
    bands: p.Bands = None, weight: p.Weight = None, by: p.By = None, primary_metric: p.PrimaryMetric = None,
    holdout: p.Holdout = None, holdout_where: p.HoldoutWhere = None, stratify: p.Stratify = None,
    study: p.Study = p.DEFAULT_STUDY, out: p.Out = None, json: p.Json = False, seed: p.Seed = None,
    workers: p.Workers = None, scheduler: p.Scheduler = None,
) -> None:
    """Score several frozen models on the same rows, and rank them."""
    _perform("compare", locals())


@app.command(rich_help_panel=_INPUTS)
def simulate(
    model: p.Model, data: p.Data, replicates: p.Replicates = None, observations_only: p.ObservationsOnly = False,
    study: p.Study = p.DEFAULT_STUDY, out: p.Out = None, json: p.Json = False, seed: p.Seed = None,
    workers: p.Workers = None,
) -> None:
    """Simulate new outcomes on DATA's design; as Parquet if --out ends in .parquet."""
    _perform("simulate", locals())


@app.command(rich_help_panel=_INPUTS)
def import_nonmem(
    control: Annotated[Path, typer.Argument(metavar="FILE", help="A NONMEM control stream.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    ext: Annotated[Path | None, typer.Option(metavar="FILE", help="Final estimates. Default: beside FILE.")] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="A table with PRED, to prove against.")] = None,
    json: p.Json = False,
) -> None:
    """Translate a NONMEM run into a model file and a data description."""
    _perform("import-nonmem", locals())


@app.command(rich_help_panel=_INPUTS)
def models(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None, json: p.Json = False) -> None:
    """List the built-in models, or print one as YAML."""
    _perform("models", locals())
# fmt: on


def _keep_freed_memory() -> None:
    """glibc hands each batch's arrays back to the system, and faulting them in again is a quarter of a long run."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 128), (top_pad, 32), (mmap_threshold, 16)):
            mallopt(setting, megabytes << 20)


def main() -> None:
    # Our own threads fill the cores; BLAS's would only contend with them, and make sums depend on their number.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    _keep_freed_memory()
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    finally:
        gc.freeze()  # spares the interpreter a last collection
