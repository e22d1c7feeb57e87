import numpy as np
import pytest
from support import engine_for
from workloads import workload, workload_model

from nlmeval.analyses import fit_scores
from nlmeval.specs.groups import Scoring


@pytest.mark.parametrize("name", ["tdm", "oral"])
@pytest.mark.parametrize("target", ["marginal", "posterior"])
def test_fewer_draws_move_a_score_by_a_small_part_of_its_interval(name, target, monkeypatch):
    engine = engine_for(workload_model(name), workload(name, fit_scores._FEWEST_SCREENED, 3))
    screened = fit_scores.fit_scores(engine, Scoring(target=target))
    monkeypatch.setattr(fit_scores, "_FEWEST_SCREENED", np.inf)
    full = fit_scores.fit_scores(engine, Scoring(target=target))
    moves = (screened["estimate"] - full["estimate"]).abs() / (full["upper"] - full["lower"])
    is_a_share = full["metric"].str.contains(r"^(f\d|coverage|md)")  # or a median: one level can move these by a step
    assert 0 < moves.filter(~is_a_share).max() < 0.05
    assert moves.filter(is_a_share).fill_nan(0).max() < 0.25
