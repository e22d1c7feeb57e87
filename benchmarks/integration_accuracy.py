"""Posterior means and log scores against dense quadrature, and the coverage of intervals, on simulated workloads."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from workloads import load_workload

from nlmeval.base.executor import in_threads
from nlmeval.engine.core import Engine
from nlmeval.prediction.accuracy import FULL, SCREENING, at_accuracy
from nlmeval.prediction.simulation import simulate
from nlmeval.prediction.targets import predict
from nlmeval.specs.request import Request


def on_a_grid(engine, points, summary):
    """Join `summary(means, logs)` over the subjects, on a regular grid over three random effects with normal errors.

    `means` is [level, point]. Row k of `logs` is the log of the prior's density times the first k levels' likelihood.
    """
    axis = np.linspace(-6, 6, points)
    grid = np.array(np.meshgrid(axis, axis, axis)).reshape(3, -1)
    grid = grid[:, (grid**2).sum(axis=0) < 42]
    jobs = engine.subject_jobs(wanted=engine.data.is_level)

    def one(subject):
        job = jobs.take(np.array([subject]))
        solution = engine.run(job, grid[None])
        residuals = (engine.data.level[job.wanted, None] - solution.mean) / solution.sd
        terms = -np.log(solution.sd * np.sqrt(2 * np.pi)) - 0.5 * residuals**2
        return summary(solution.mean, np.vstack([-0.5 * (grid**2).sum(axis=0), terms]).cumsum(axis=0))

    return np.concatenate(in_threads(one, range(len(jobs))))


def by_quadrature(engine, points):
    """One-step-ahead latent means."""

    def posterior_means(means, logs):
        return np.average(means, axis=1, weights=np.exp(logs - logs.max(axis=1, keepdims=True))[:-1])

    return on_a_grid(engine, points, posterior_means)


def log_densities_by_quadrature(engine, points):
    """One-step-ahead log densities of the levels."""
    return on_a_grid(engine, points, lambda _, logs: np.diff(logsumexp(logs, axis=1)))


def print_errors(label, result, means, log_densities):
    errors = np.abs(result.prediction / means - 1)
    ratio = np.sqrt(np.mean((result.prediction - means) ** 2) / np.mean(result.columns["mc_error"] ** 2))
    print(f"{label}: error {np.percentile(errors, 99):.2%} at the 99th percentile, {errors.max():.2%} at worst;")
    print(f"  RMS error / RMS mc_error {ratio:.2f}; mean error {np.mean(result.prediction / means - 1):.2%}")
    errors = result.levels.log_likelihood - log_densities
    print(f"  log scores err by {np.sqrt(np.mean(errors**2)):.4f} (RMS), {np.abs(errors).max():.3f} at worst,")
    print(f"  and their mean over {len(errors):,} levels by {-errors.mean():.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=11)
    seed = parser.parse_args().seed
    with tempfile.TemporaryDirectory() as folder:
        for name in ("tdm", "oral"):
            model, data = load_workload(Path(folder), name, 2000, seed)
            engine = Engine(model, data.take(np.arange(500)))
            exact = by_quadrature(engine, 91), log_densities_by_quadrature(engine, 91)
            for label, accuracy in (("in full", FULL), ("screened", SCREENING)):
                with at_accuracy(accuracy):
                    (result,) = predict(engine, Request(target="posterior"), distributions=True)
                print_errors(f"{name}, {label}", result, *exact)
            engine = Engine(model, data)
            levels = data.level.copy()
            simulated = simulate(engine, engine.subject_jobs(wanted=data.is_level), 1, np.random.default_rng(seed))
            values = simulated[:, 0]
            levels[data.is_level] = values
            (result,) = predict(Engine(model, replace(data, level=levels)), Request(target="posterior"))
            for confidence in (0.5, 0.9, 0.95):
                lower, upper = result.predictive.interval(confidence).T
                print(f"  {confidence:.0%} intervals cover {np.mean((lower <= values) & (values <= upper)):.1%}")


if __name__ == "__main__":
    main()
