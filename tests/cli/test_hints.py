"""Every command that nlmeval suggests is run here, and works. A new one needs a case."""

import ast
import re
import shlex
import traceback
from collections import defaultdict
from pathlib import Path

import polars as pl
import pytest
from desk import Desk, log_cohort
from support import LOG, ROOT

import nlmeval
from nlmeval.base import quoting
from nlmeval.specs import commands

pytestmark = pytest.mark.usefixtures("lean_scores")

SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in (ROOT / "nlmeval").rglob("*.py")}
# The functions that write a command, and those that pass one on. A new wrapper belongs here.
BUILDERS = {"shell_command", "command", "command_to_follow"}
NOT_HINTS = "base/spelling.py"  # the builders themselves
SPECS = [each for each in vars(commands).values() if isinstance(each, type) and "command" in vars(each)]

# Names with blanks, so that each hint must also be quoted.
MODEL = "'my model.yaml'"
BOTH = f"{MODEL} 'my data.csv'"
SCORE = f"score-frozen {BOTH} --target typical"
REFIT = f"refit {BOTH} --free A --out updated.yaml"
SPLIT = f"{SCORE} --holdout 0.3"
EVALUATE = "evaluate updated.yaml 'my data.csv'"
LEAST_SQUARES = f"recalibrate {BOTH} --estimator least-squares --target map"
COHORT = log_cohort(30, factor=2)

# Each case is how the suggested command starts, and the commands that lead to it. The last of those prints it.
CASES = {
    "an update before any score": ("score-frozen", [REFIT]),
    "an update for another target": ("score-frozen", [SCORE, f"{LEAST_SQUARES} --using last:1"]),
    "an update on more subjects": ("score-frozen", [SCORE, f"refit {MODEL} longer.csv --free A"]),
    "a frozen model is evaluated": ("score-frozen", [f"evaluate {BOTH}"]),
    "an update meets its own subjects": ("evaluate", [SCORE, REFIT, EVALUATE]),
    "an update meets its own and others": ("evaluate", [SCORE, REFIT, "score-frozen updated.yaml longer.csv"]),
    "a split is redrawn": ("score-frozen", [SPLIT, f"{SCORE} --holdout 0.5"]),
    "a comparison redraws a split": ("score-frozen", [SPLIT, f"compare other.yaml {BOTH} --holdout 0.5"]),
    "corrected data are scored": ("score-frozen", [SCORE, f"score-frozen {MODEL} corrected.csv"]),
    "corrected data are evaluated": ("score-frozen", [SPLIT, REFIT, "evaluate updated.yaml corrected.csv"]),
    "nothing is scored yet": ("score-frozen", [f"predict {BOTH}", "status"]),
    "a plan is registered": ("run", ["run 'my plan.yaml' --register"]),
    "a comparison has a winner": ("score-frozen", [f"compare other.yaml {BOTH} --target typical"]),
    "an offset is advised": ("recalibrate", [SCORE]),
    "an offset is advised for a forecast": ("recalibrate", [f"score-frozen {BOTH} --target map --using last:1"]),
    "an offset is advised for a fit": ("recalibrate", [f"score-frozen {BOTH} --target map --using all"]),
    "an offset is advised without random effects": ("recalibrate", ["score-frozen fixed.yaml 'my data.csv'"]),
    "a refit is advised": ("refit", [f"score-frozen {MODEL} faster.csv --target typical"]),
    "the units are in doubt": ("check", [f"score-frozen {MODEL} thousandfold.csv --target typical"]),
    "nothing is advised": ("report", [f"score-frozen {MODEL} few.csv --target typical"]),
    "an update waits for its hold-out": ("evaluate", [SPLIT, REFIT]),
    "an update has no hold-out": ("evaluate", [SCORE, REFIT]),
    "covariates are in doubt": ("import-mrgsolve", ["check 'my model.cpp' 'my data.csv'"]),
    "a file has several models": ("import-nlmixr2", ["check 'my models.R' 'my data.csv'"]),
    "a study is complete": ("report", [SPLIT, REFIT, EVALUATE, "status"]),
}
# Here the hint clears the way, and the refused command must then work too.
REPEATED = ("an update before", "an update for", "an update on", "corrected")


def write_inputs(desk):
    plan = {"models": "my model.yaml", "data": "my data.csv", "targets": "typical"}
    desk.write(**{"my model": LOG, "my data": COHORT, "my plan": plan})
    (desk.folder / "my model.cpp").write_text("$PARAM WT = 70\n$PRED\ndouble DV = WT * TIME;\n")
    (desk.folder / "my models.R").write_text("".join(f"{name} <- function() model({{Cc <- t}})\n" for name in "ab"))
    without_eta = {"c": LOG["observations"]["c"] | {"prediction": "A * exp(-K * t)", "sd": 0.55}}
    faster = log_cohort(40, seed=3, first=300).with_columns(pl.col("DV") * (-0.15 * pl.col("TIME")).exp())
    desk.write(
        other=LOG | {"name": "other", "parameters": LOG["parameters"] | {"A": 25}},
        fixed={"name": "fixed", "parameters": {"A": 12, "K": 0.15}, "observations": without_eta},
        corrected=COHORT.with_columns(DV=pl.col("DV") * pl.when(TIME=3, ID=2).then(10).otherwise(1)),
        longer=pl.concat([COHORT, log_cohort(8, seed=7, first=100)]),
        faster=faster,
        thousandfold=log_cohort(12, factor=1000),
        few=log_cohort(4),
    )


def suggested(text):
    return [quoted or plain for quoted, plain in re.findall(r"`(nlmeval [^`]+)`|^Next: (nlmeval .+)$", text, re.M)]


def calls(tree, names):
    for node in ast.walk(tree):
        is_named = isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", None)) in names
        if is_named and ast.unparse(node.func) != "click.command":
            yield node


@pytest.mark.usefixtures("bare_reports")
def test_every_suggested_command_works(tmp_path, monkeypatch):
    lines_that_wrote = defaultdict(set)
    join = quoting.join

    def traced(words):
        text = join(words)
        lines_that_wrote[text] |= {(Path(frame.filename), frame.lineno) for frame in traceback.extract_stack()}
        return text

    monkeypatch.setattr(quoting, "join", traced)
    tried = set()
    for name, (start, (*before, last)) in CASES.items():
        desk = Desk(tmp_path / name)
        desk.folder.mkdir()
        monkeypatch.chdir(desk.folder)
        write_inputs(desk)
        for command in before:
            desk.run(f"{command} --study 'my study'")
        lines_that_wrote.clear()
        outcome = desk.run(f"{last} --study 'my study'", None)
        hints = suggested(outcome.stdout + outcome.stderr)
        assert hints and hints[0].startswith(f"nlmeval {start}"), (name, outcome)
        # A frozen score also stores its advice as a command, for the default study.
        stored = getattr(nlmeval.Study("my study").results()[-1], "advice_command", None) if not outcome.code else None
        for hint in filter(None, [*hints, stored]):
            tried |= lines_that_wrote[hint]
            with monkeypatch.context() as patch:
                patch.setenv("NLMEVAL_STUDY", "my study" if hint == stored else "not the study")
                followed = desk.run(shlex.join(shlex.split(hint)[1:]), None)
            assert followed.code == 0, (name, hint, followed.stderr)
            assert not Path("not the study").exists(), (name, hint)
        if name.startswith(REPEATED):
            desk.run(f"{last} --study 'my study'")
    untried = [
        f"{path.relative_to(ROOT)}:{call.lineno}"
        for path, tree in SOURCES.items()
        for call in calls(tree, BUILDERS)
        if not path.as_posix().endswith(NOT_HINTS)
        and not any((path, line) in tried for line in range(call.lineno, call.end_lineno + 1))
    ]
    assert untried == [], "add a case that provokes each of these hints"


def test_a_hint_for_python_runs_as_python(desk):
    desk.write(model=LOG)
    study = nlmeval.Study()
    asked = {"estimator": "least-squares", "target": "map", "using": "last:1"}
    with pytest.raises(nlmeval.RuleError) as refusal:
        study.recalibrate("model.yaml", COHORT, **asked)
    eval(refusal.value.hint.split("`")[1], {"study": study, "data": COHORT})
    assert study.recalibrate("model.yaml", COHORT, **asked).step == 2


def test_no_command_is_written_by_hand():
    names = "|".join([*(spec.command for spec in SPECS), "status", "verify", "models", "import-nonmem"])
    for path, tree in SOURCES.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
        by_hand = [
            node.value for node in texts if re.search(rf"(?<![\w\"])(nlmeval ({names})|pip install)\b", str(node.value))
        ]
        assert by_hand == [], path


def test_every_option_that_a_message_names_exists():
    known = {option.alias for spec in SPECS for option in spec.options()} | {"study", "ext", "table"}
    known |= {"function", "observed", "last_dose", "listing", "to", "occasions"}  # of the imports and the export
    for path, tree in SOURCES.items():
        named = {call.args[0].value for call in calls(tree, {"option"}) if isinstance(call.args[0], ast.Constant)}
        assert named <= known, path
