"""Posterior means against dense quadrature, and the coverage of one-step-ahead intervals, on simulated workloads."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from workloads import load_workload

from nlmeval.base.executor import in_threads
from nlmeval.engine.core import Engine
from nlmeval.prediction.simulation import simulate
from nlmeval.prediction.targets import predict
from nlmeval.specs.request import Request


def by_quadrature(engine, points):
    """One-step-ahead latent means on a regular grid over three random effects with normal errors."""
    axis = np.linspace(-6, 6, points)
    grid = np.array(np.meshgrid(axis, axis, axis)).reshape(3, -1)
    grid = grid[:, (grid**2).sum(axis=0) < 42]
    jobs = engine.subject_jobs(wanted=engine.data.is_level)

    def one(subject):
        job = jobs.take(np.array([subject]))
        solution = engine.run(job, grid[None])
        terms = -np.log(solution.sd) - 0.5 * ((engine.data.level[job.wanted, None] - solution.mean) / solution.sd) ** 2
        logs = np.vstack([-0.5 * (grid**2).sum(axis=0), terms[:-1]]).cumsum(axis=0)
        return np.average(solution.mean, axis=1, weights=np.exp(logs - logs.max(axis=1, keepdims=True)))

    return np.concatenate(in_threads(one, range(len(jobs))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=11)
    seed = parser.parse_args().seed
    with tempfile.TemporaryDirectory() as folder:
        for name in ("tdm", "oral"):
            model, data = load_workload(Path(folder), name, 2000, seed)
            engine = Engine(model, data.take(np.arange(500)))
            (result,), exact = predict(engine, Request(target="posterior")), by_quadrature(engine, 91)
            errors = np.abs(result.prediction / exact - 1)
            ratio = np.sqrt(np.mean((result.prediction - exact) ** 2) / np.mean(result.columns["mc_error"] ** 2))
            print(f"{name}: error {np.percentile(errors, 99):.2%} at the 99th percentile, {errors.max():.2%} at worst;")
            print(f"  RMS error / RMS mc_error {ratio:.2f}")
            engine, levels = Engine(model, data), data.level.copy()
            values = simulate(engine, engine.subject_jobs(wanted=data.is_level), 1, np.random.default_rng(seed))[0][
                :, 0
            ]
            levels[data.is_level] = values
            (result,) = predict(Engine(model, replace(data, level=levels)), Request(target="posterior"))
            for level in (0.5, 0.9, 0.95):
                lower, upper = result.predictive.interval(level).T
                print(f"  {level:.0%} intervals cover {np.mean((lower <= values) & (values <= upper)):.1%}")


if __name__ == "__main__":
    main()
