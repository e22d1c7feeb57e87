"""Time and memory of the commands and calls that scaling.py leaves out, on a small and a large input."""

import numpy as np
from bench import ANY_OUTCOME, main, print_header, print_row
from joined_tables import MODEL, write_exports
from many_models import write_study
from workloads import workload, workload_model

SEED = 2028


def table(bench, commands, inputs, exits=ANY_OUTCOME):
    """Time the commands in order, on each of the inputs. Those are titles, each given once its files are written."""
    columns = {title: [bench.cell(bench.run(line, exits)) for line in commands.values()] for title in inputs}
    print_header("Command", *columns)
    for name, *cells in zip(commands, *columns.values(), strict=True):
        print_row(name, *cells)


def tissue_model(n_tissues):
    """The tdm model as ODEs, with so many peripheral compartments. Each has its own parameters and random effect."""
    model, tissues = workload_model("tdm"), range(1, n_tissues + 1)
    flows = {f"tissue{i}": f"Q{i} * (central / V1 - tissue{i} / VT{i})" for i in tissues}
    sizes = "".join(f"Q{i} = TVQ{i} * Q / 6.5\nVT{i} = TVVT{i} * V2 / 38.4 * exp(eta_VT{i})\n" for i in tissues)
    return model | {
        "parameters": model["parameters"] | {f"TV{name}{i}": 1 + i / 7 for i in tissues for name in ("Q", "VT")},
        "random_effects": model["random_effects"] | {f"eta_VT{i}": {"variance": 0.05} for i in tissues},
        "equations": model["equations"] + sizes,
        "structure": {"odes": {"central": " - ".join(["-CL * central / V1", *flows.values()])} | flows},
    }


def formats(bench):
    def inputs():
        for n_tissues, n_subjects in ((1, 50), (25, bench.size(5000))):
            bench.prepare(tissue_model(n_tissues), workload("tdm", n_subjects, SEED))
            yield f"{n_tissues + 1} compartments"

    commands = {}
    for program, file in (("nonmem", "run.mod"), ("nlmixr2", "model.R"), ("mrgsolve", "model.cpp")):
        commands[f"`export --to {program}`"] = f"export model.yaml --to {program} --out {file}"
        commands[f"`import-{program}`"] = f"import-{program} {file} --out from-{program}.yaml"
    table(bench, commands, inputs())


def exports(bench):
    def inputs():
        for n_subjects in (100, bench.size(10_000)):
            bench.clear()
            (bench.inputs / "tables").mkdir()
            write_exports(bench.inputs / "tables", 50 * n_subjects, np.random.default_rng(SEED))
            yield f"{50 * n_subjects:,} rows"

    commands = {
        "`check`, drafting a description of four tables": f"check {MODEL} tables --out draft.yaml",
        "`check`, joining them": f"check {MODEL} tables/exports.yaml",
        "`monitor`, on their dates": f"monitor {MODEL} tables/exports.yaml",
    }
    table(bench, commands, inputs(), exits=(*ANY_OUTCOME, 2))  # a draft is an answer to data that are refused


def clinic(bench):
    def inputs():
        for n_subjects in (50, bench.size(3000)):
            bench.prepare(workload_model("tdm"), workload("tdm", n_subjects, SEED))
            yield f"{n_subjects:,} subjects"

    options = [
        "monitor --order file",
        "predict --target posterior",
        "predict --target posterior --range 10:20 --auc 48:72",
        "score-frozen",
        "score-frozen --range 10:20 --tolerance 2.5,20% --by WT",
        "score-frozen --auc 48:72 --bands 400,600",
        "score-frozen --earlier-levels 3",
        "score-frozen --prior-weight 0.5",
    ]
    commands = {f"`{each}`": f"{each} model.yaml data.csv --study {n}" for n, each in enumerate(options)}
    call = "import nlmeval, polars; nlmeval.predict('model.yaml', polars.read_csv('data.csv'), target='map')"
    table(bench, commands | {"`nlmeval.predict`, on a frame": f'python -c "{call}"'}, inputs())


def plan(bench):
    def inputs():
        for n_models, n_subjects in ((3, 60), (20, bench.size(1000))):
            bench.clear()
            write_study(bench.inputs, n_models, n_subjects, SEED)
            yield f"{n_models} models, {n_subjects:,} patients"

    lines = [
        "check models data.csv",
        "compare models data.csv --study ranked",
        "compare models data.csv --average --study averaged",
        "run plan.yaml",
        "report",
        "report --no-individuals --out shared.html",
        "report --figures figures",
        "report --out paper.docx",
        "status",
    ]
    commands = {f"`{line.partition(' --study')[0]}`": line for line in lines}
    table(bench, commands | {"`Study.results`": 'python -c "import nlmeval; nlmeval.Study().results()"'}, inputs())


if __name__ == "__main__":
    main(__doc__, [formats, exports, clinic, plan])
