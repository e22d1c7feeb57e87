"""A study and a model as they were released must open whole, and keep their rules. The cohort is simulated."""

import json
import shutil
from pathlib import Path

import pytest
from support import read

import nlmeval
from nlmeval.specs.recipe import Recipe


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format_*")), ids=lambda path: path.name)
def test_a_stored_study_opens_and_keeps_its_rules(desk, folder):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    updated, stored = "study/002-recalibrate/model.yaml", Path("study/003-evaluate")
    assert desk.json("verify --study study").summary["steps"] == 3
    assert desk.json("status --study study").summary["held_out"] == [{"step": 1, "n_subjects": 3, "looks": 1}]
    assert "held_out" in desk.json("status --study study").summary["steps"][2]["evidence"]
    desk.run("report --study study")
    assert desk.json("refit model.yaml data.csv --free A --study study").summary["n_subjects"] == 7
    again = desk.json(f"evaluate {updated} data.csv --seed 1 --study study")
    assert (again.evidence["updated"], again.summary["looks"]) == ("held_out", 2)
    assert again.table("predictions")["prediction"].to_list() == pytest.approx(
        read(stored / "predictions.csv")["prediction"].to_list()
    )
    desk.run(f"score-frozen {updated} data.csv --study elsewhere", 3)


def test_a_format_1_calibration_is_least_squares(desk):
    shutil.copytree(Path(__file__).parent / "format_1", ".", dirs_exist_ok=True)
    updated = "study/002-recalibrate/model.yaml"
    model = nlmeval.load_model(updated)
    assert model.is_bound
    assert model.content_hash == json.loads(Path("study/002-recalibrate/summary.json").read_text())["updated_hash"]
    assert Recipe.of(model).procedure.estimator == "least-squares"
    assert "was recalibrated for" in desk.run(f"predict {updated} data.csv --target map --study study", 2).stderr


def test_a_format_1_plan_is_not_run_again_under_new_defaults(desk):
    for folder in ("format_1", "plan_in_format_1"):
        shutil.copytree(Path(__file__).parent / folder, ".", dirs_exist_ok=True)
    manifest = Path("planned/manifest.jsonl").read_bytes()
    steps = desk.json("run plan.yaml --study planned").summary["steps"]
    assert [step["command"] for step in steps] == ["plan", "score-frozen", "refit", "evaluate"]
    assert Path("planned/manifest.jsonl").read_bytes() == manifest
