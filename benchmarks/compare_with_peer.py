"""nlmeval beside its peers in one run, with a check that their answers agree. It fails if a floor is missed.

Give the paths of the peers that you have built. Where one is not given, nlmeval is timed alone or the task is left out.
"""

import argparse
from itertools import chain
from pathlib import Path

import openpmx
import r_peers
import solvers
from floors import print_table

# These take their peers minutes, and come last.
LONG_TASKS = ("focei_schnider", "focei_warfarin", "focei_fentanyl", "fit_", "saem_", "gamma_transit", "stiff")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the tasks whose names hold one of these")
    parser.add_argument(
        "--rscript", help="the `Rscript` of an R that has nlmixr2est, mrgsolve, data.table and jsonlite"
    )
    parser.add_argument("--openpmx", type=Path, help="the folder that holds the `openpmx` script and test/")
    parser.add_argument("--earlier", help="the `nlmeval` of an earlier commit, with its whole path")
    parser.add_argument("--seed", type=int, default=2027, help="of the workloads beside the R packages")
    options = parser.parse_args()

    def rows(are_long):
        def is_asked(task):
            is_named = not options.words or any(word in task for word in options.words)
            return is_named and task.startswith(LONG_TASKS) == are_long

        if options.openpmx:
            yield from openpmx.rows(options.openpmx, is_asked)
        yield from r_peers.rows(options.rscript, list(filter(is_asked, r_peers.TASKS)), options.seed)
        yield from solvers.rows(options.earlier, is_asked)

    raise SystemExit(not print_table(chain(rows(are_long=False), rows(are_long=True))))


if __name__ == "__main__":
    main()
