"""A study and a model as they were released must open whole, and keep their rules. The cohort is simulated."""

import shutil
from pathlib import Path

import pytest
from support import read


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
