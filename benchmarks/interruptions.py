"""Kill commands at random moments; the study must still verify, keep every finished step, and run on."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from timing import NLMEVAL, timed
from workloads import MODELS, workload


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    rng, kills, mid_write = random.Random(1), 0, 0
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), MODELS / "oral.yaml"
        workload("oral", 30).write_csv(folder / "data.csv")
        study, manifest = folder / "nlmeval-study", folder / "nlmeval-study/manifest.jsonl"
        timed(NLMEVAL, "score-frozen", model, "data.csv", "--holdout", 0.3, cwd=folder)
        timed(NLMEVAL, "recalibrate", model, "data.csv", "--out", "updated.yaml", cwd=folder)
        commands = (
            ["predict", model],
            ["recalibrate", model],
            ["evaluate", "updated.yaml"],
            ["refit", model, "--free", "TVCL"],
        )
        seconds = [timed(NLMEVAL, *each, "data.csv", "--seed", 0, cwd=folder).seconds for each in commands]
        for seed in range(1, 10**6):
            before, command = manifest.read_bytes(), [NLMEVAL, *commands[seed % 4], "data.csv", "--seed", str(seed)]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            time.sleep(seconds[seed % 4] * rng.uniform(0.5, 1.05))  # the first half is start-up, which writes nothing
            process.kill()
            kills += process.wait() != 0
            mid_write += any(study.glob(".pending*"))
            timed(NLMEVAL, "verify", cwd=folder)
            assert manifest.read_bytes().startswith(before)
            assert json.loads(timed(*command, "--json", cwd=folder).stdout)["step"] == len(before.splitlines()) + 1
            if kills == parser.parse_args().kills:
                break
        timed(NLMEVAL, "verify", cwd=folder)
    print(f"{kills} kills, {mid_write} of them while a step was being written: every study verified, and ran on.")


if __name__ == "__main__":
    main()
