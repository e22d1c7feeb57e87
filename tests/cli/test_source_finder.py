"""The program's quick finder must find just what Python would."""

import sys
from importlib.machinery import PathFinder

import nlmeval.api.reporting  # noqa: F401  (which imports every package that the finder serves)
from nlmeval.cli.source_finder import SourceFinder


def test_each_module_is_the_one_that_python_finds():
    n_found = 0
    for name in list(sys.modules):
        path = getattr(sys.modules.get(name.rpartition(".")[0]), "__path__", None)
        if spec := SourceFinder().find_spec(name, path):
            assert spec == PathFinder.find_spec(name, path)
            n_found += 1
    assert n_found > 500
