import polars as pl
from support import IV

from nlmeval.analyses import simulate

MODEL = IV | {"random_effects": {"a": {"sd": 0.3}}, "parameters": {"V": 20}, "equations": "CL = 2 * exp(a)"}


def test_a_seed_gives_the_same_levels_however_many_replicates_are_solved_at_once(desk, monkeypatch):
    desk.write(model=MODEL, data="ID,TIME,AMT 1,0,100 1,2,. 1,5,. 2,0,50 2,3,.")
    monkeypatch.setattr(simulate, "_ROWS_PER_STREAM", 40)
    tables = []
    for rows in (40, 120):
        monkeypatch.setattr(simulate, "_ROWS_AT_ONCE", rows)
        tables.append(desk.json(f"simulate model.yaml data.csv --replicates 301 --study {rows}").table("simulations"))
    assert tables[0].filter(pl.col("TIME") > 0)["DV"].n_unique() == 3 * 301
    assert tables[0].equals(tables[1])
