"""Small NONMEM runs, written into a folder and imported."""

import textwrap

from support import csv_text, engine_for

from nlmeval.formats.nonmem.importer import import_nonmem
from nlmeval.model.loading import load_model

RECORDS = {
    "PROBLEM": "a small run",
    "INPUT": "ID TIME AMT DV WT",
    "DATA": "data.csv IGNORE=@",
    "SUBROUTINES": "ADVAN1 TRANS2",
    "PK": "CL = THETA(1) * EXP(ETA(1))\nV = THETA(2)\nS1 = V",
    "ERROR": "Y = F + F * EPS(1)",
    "THETA": "(0, 2) (0, 20)",
    "OMEGA": "0.09",
    "SIGMA": "0.04",
}
DATA = "TIME,AMT,DV,WT 0,100,.,70 2,0,4.2,70 10,0,1.7,70"


def write_run(folder, data=DATA, **records):
    """The one-compartment run above, with some records replaced or, if None, left out."""
    if data is not None:
        (folder / "data.csv").write_text(csv_text(data))
    control = folder / "run1.mod"
    lines = [f"${name} {textwrap.dedent(text)}\n" for name, text in (RECORDS | records).items() if text is not None]
    control.write_text("".join(lines))
    return control


def imported(folder, data=DATA, **records):
    return import_nonmem(write_run(folder, data, **records), folder / "model.yaml")


def engine_of(result):
    return engine_for(load_model(result.model), result.description)


def levels(result):
    """The typical prediction and residual SD of each record that is not a dose."""
    engine = engine_of(result)
    return engine.typical().mean[~engine.data.is_dose], engine.typical().sd[~engine.data.is_dose]


def has_note(result, words):
    return any(words in note for note in result.notes)
