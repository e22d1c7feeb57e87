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

    def is_asked(task):
        return not options.words or any(word in task for word in options.words)

    rows = chain(
        openpmx.rows(options.openpmx, is_asked) if options.openpmx else (),
        solvers.rows(options.earlier, is_asked),
        r_peers.rows(options.rscript, list(filter(is_asked, r_peers.TASKS)), options.seed),
    )
    raise SystemExit(not print_table(rows))


if __name__ == "__main__":
    main()
