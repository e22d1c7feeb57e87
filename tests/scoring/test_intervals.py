"""Intervals and best sets with few subjects."""

import numpy as np
import pytest
from scipy import stats

from nlmeval.scoring.best_set import distances_from_best
from nlmeval.scoring.bootstrap import Resamples, interval
from nlmeval.scoring.intervals import Score, difference_interval, score_interval
from nlmeval.updating.conclusion import allowing_for_folds


def mean_score(values, resamples):
    """The mean of one level for each subject."""
    n = len(values)
    return Score(values.mean(), values @ resamples.counts / n, n, n, n)


@pytest.mark.parametrize("n", [5, 10, 15])
@pytest.mark.parametrize("share", [0.5, 0.7, 0.8, 0.9, 0.95, 0.999])
def test_a_share_is_overstated_in_at_most_one_cohort_in_twenty(n, share):
    resamples = Resamples.draw(n, 1, 1000)
    scores = [mean_score(100.0 * (np.arange(n) < hits), resamples) for hits in range(n + 1)]
    passes = [score_interval("coverage_95", score, 0.95)[0] > 100 * share for score in scores]
    assert stats.binom.pmf(np.arange(n + 1), n, share) @ passes <= 0.05


@pytest.mark.parametrize("n", [5, 10, 15])
def test_a_skewed_mean_is_understated_in_at_most_one_cohort_in_twenty(n):
    rng = np.random.default_rng(n)
    resamples = Resamples.draw(n, 1, 500)
    scores = [mean_score(rng.exponential(size=n), resamples) for _ in range(400)]
    assert np.mean([score_interval("mape", score, 0.95)[1] < 1 for score in scores]) <= 0.05


@pytest.mark.parametrize("metric", ["bias", "mdpe", "rmse", "log_score"])
def test_a_hundred_subjects_get_nearly_the_plain_interval(metric):
    score = mean_score(np.random.default_rng(1).normal(5, 1, 100), Resamples.draw(100, 1))
    plain = np.ptp(interval(score.resampled, 0.95, 100))
    assert np.ptp(score_interval(metric, score, 0.95)) == pytest.approx(plain, rel=0.08)
    assert np.ptp(difference_interval(metric, score, 0.95)) == pytest.approx(plain, rel=0.03)


@pytest.mark.parametrize("n", [5, 10, 15, 100])
@pytest.mark.parametrize("factor", [0.7, 0.95])
def test_narrowing_a_true_model_is_seldom_better(n, factor):
    rng = np.random.default_rng(n)
    resamples = Resamples.draw(n, 1, 500)
    levels = rng.normal(size=(300, n))
    changes = stats.norm.logpdf(levels) - stats.norm.logpdf(levels, scale=factor)
    assert np.mean([difference_interval("log_score", mean_score(d, resamples), 0.95)[1] < 0 for d in changes]) <= 0.05


def in_best_set(losses, resamples):
    order = np.argsort(losses.mean(axis=1))
    distances = distances_from_best([mean_score(losses[model], resamples) for model in order], "crps", 0.95)
    return {model for model, distance in zip(order, distances, strict=True) if distance.could_be_none}


def test_tied_models_stay_in_the_best_set():
    rng = np.random.default_rng(1)
    resamples = Resamples.draw(40, 1, 1000)
    sizes = [len(in_best_set(rng.normal(size=(6, 40)), resamples)) for _ in range(200)]
    assert stats.binomtest(sum(size < 6 for size in sizes), 200, 0.05, alternative="greater").pvalue > 0.05


def test_among_sixty_models_only_the_wrong_ones_leave():
    losses = np.random.default_rng(1).normal(size=(60, 1000))
    losses[30:] += 0.4
    losses[1] = losses[0]
    assert in_best_set(losses, Resamples.draw(1000, 1)) == set(range(30))


def test_five_fold_intervals_cover_the_change_that_a_useless_shift_makes():
    rng = np.random.default_rng(1)
    resamples = Resamples.draw(100, 1, 500)
    fold = np.arange(100) % 5
    covered = []
    for levels in rng.normal(size=(300, 100)):
        shifts = np.array([levels[fold != number].mean() for number in range(5)])[fold]
        in_folds = mean_score((levels - shifts) ** 2 - levels**2, resamples)
        instability = mean_score((levels - shifts) ** 2 - (levels - levels.mean()) ** 2, resamples)
        changes = (in_folds, allowing_for_folds(in_folds, instability, 5))
        ends = [difference_interval("crps", change, 0.95) for change in changes]
        covered.append([lower < levels.mean() ** 2 < upper for lower, upper in ends])
    plain, allowing = np.mean(covered, axis=0)
    assert plain < 0.88
    assert allowing > 0.92
