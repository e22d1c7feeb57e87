"""A control stream's meaning, as terms that depend only on what a model file can state."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nlmeval.base import spelling
from nlmeval.base.immutable import immutable
from nlmeval.formats.assignments import Variables
from nlmeval.formats.kinetics import Kinetics
from nlmeval.formats.nonmem.baselines import observed_baselines
from nlmeval.formats.nonmem.calls import has_lag, run_predpp
from nlmeval.formats.nonmem.code import Interpreter
from nlmeval.formats.nonmem.columns import CodeColumns
from nlmeval.formats.nonmem.compartments import Compartments, read_compartments
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.doses import read_dosing
from nlmeval.formats.nonmem.endpoints import Endpoints, ErrorCode
from nlmeval.formats.nonmem.first_passes import ignored_records, require_harmless_initialisation
from nlmeval.formats.nonmem.importer import LastDoseRule
from nlmeval.formats.nonmem.items import RECORD_KINDS, Items
from nlmeval.formats.nonmem.kept import AS_A_COLUMN, KeptValues
from nlmeval.formats.nonmem.kinetics import read_kinetics, with_output
from nlmeval.formats.nonmem.last_dose import LastDose
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.recursions import Recursions
from nlmeval.formats.nonmem.replacements import Replacements
from nlmeval.formats.nonmem.reserved import SET_BY_NONMEM, array_of
from nlmeval.formats.nonmem.subroutines import read_subroutines
from nlmeval.formats.residuals import exponential
from nlmeval.formats.terms import TIME, Term, item, leaf, leaves, substitute, within


@immutable
class Translation:
    """All that was read from a control stream, from which the model file and the data description are written."""

    stream: ControlStream
    items: Items
    compartments: Compartments
    parameters: Parameters
    aliases: dict[str, str]  # such as ETA(1) -> ETA_CL
    kinetics: Kinetics
    endpoints: Endpoints
    is_logarithmic: bool  # if so, each endpoint's mean has been exponentiated
    ignored: Term  # the condition on data items under which the code leaves a record out
    computed: dict[str, Term]  # the formula of each covariate that the model computes
    last_dose: LastDose | None  # if the model reads `last_dose` and `time_since_dose` for what the code keeps

    @property
    def terms(self) -> list[Term]:
        """The terms that the model file's equations must state."""
        return [*self.kinetics.terms, *self.endpoints.terms]


def translate(
    stream: ControlStream, items: Items, parameters: Parameters, observed: set[float], last_dose: LastDoseRule | None
) -> Translation:
    """Follow the stream's code, and raise InputError for whatever a model file cannot state exactly.

    `observed` holds the CMT of the run's observations, if its data is at hand. Without a rule for the `last_dose`,
    code that keeps it reads the doses as given, unless it passes over the run's additional doses.
    """
    compartments = read_compartments(stream, read_subroutines(stream))
    replacements = Replacements(stream, items, parameters.labels | compartments.labels)
    interpreter = Interpreter(stream, items, replacements)
    columns = CodeColumns(items)
    if stream.all("PRED"):
        pk: Variables = {}
        error = interpreter.run("PRED", interpreter.start)
        recursions = Recursions(error)
        kinetics = Kinetics(closed_form={}, derivatives={}, initial={}, dosing={})
    else:
        pk, des, error, pk_runs_at_doses, recursions = run_predpp(stream, items, interpreter, columns)
        dosing = read_dosing(pk, len(compartments.names), columns, items.has("ADDL"), pk_runs_at_doses)
        kinetics = read_kinetics(stream, compartments, pk, des, dosing)
    initialised = require_harmless_initialisation(stream, interpreter, pk)
    at_the_start = dict.fromkeys(initialised, "is also set while NONMEM initialises")
    recursions = replace(recursions, off_the_records=recursions.off_the_records | at_the_start)
    ignored = ignored_records(stream, interpreter)
    endpoints = ErrorCode(stream, items, compartments, parameters, kinetics, pk, error).endpoints(observed)
    may_have_output = compartments.names and items.has("CMT")  # only CMT can switch it on
    if may_have_output and leaf("A", compartments.output) in within(*endpoints.terms):
        kinetics = with_output(stream, kinetics, compartments, pk)
        compartments = compartments.with_output()
    endpoints, is_logarithmic = _on_the_scale_of_levels(stream, endpoints)

    kinetics, endpoints = _rewritten(kinetics, endpoints, recursions.stated)
    baselines = observed_baselines(stream, recursions, columns, [*kinetics.terms, *endpoints.terms])
    kinetics, endpoints = _rewritten(kinetics, endpoints, partial(substitute, replacements=baselines))
    finder = LastDose(recursions, compartments, columns, has_additional=items.has("ADDL") and last_dose is None)
    if last_dose != "records" and compartments.names and not has_lag(pk):  # the functions count from after a lag
        as_given = finder.replacements(list(kinetics.derivatives.values()), endpoints.terms)
        derivatives = {i: substitute(term, as_given) for i, term in kinetics.derivatives.items()}
        kinetics = replace(kinetics, derivatives=derivatives)
        endpoints = endpoints.rewritten(partial(substitute, replacements=as_given))
    kinetics, endpoints = _rewritten(kinetics, endpoints, KeptValues(stream, recursions, columns).rewritten)

    translation = Translation(
        stream=stream,
        items=items,
        compartments=compartments,
        parameters=parameters,
        aliases={new: old for old, new in replacements.texts.items() if old not in parameters.labels},
        kinetics=kinetics,
        endpoints=endpoints,
        is_logarithmic=is_logarithmic,
        ignored=ignored,
        computed=columns.needed_by([*kinetics.terms, *endpoints.terms]),
        last_dose=finder if finder.time_variable else None,
    )
    _require_stateable(translation)
    return translation


def _rewritten(kinetics: Kinetics, endpoints: Endpoints, rewrite: Callable[[Term], Term]) -> tuple[Kinetics, Endpoints]:
    return kinetics.substituted({term: rewrite(term) for term in kinetics.terms}), endpoints.rewritten(rewrite)


def _on_the_scale_of_levels(stream: ControlStream, endpoints: Endpoints) -> tuple[Endpoints, bool]:
    """Exponentiate the means if they are all logarithms, and say whether they were."""
    exponentiated = {}
    for code, residual in endpoints.by_code.items():
        if mean := exponential(residual.mean):
            exponentiated[code] = replace(residual, mean=mean)
    if len(exponentiated) == len(endpoints.by_code):
        stream.note("DV is a natural logarithm. The model predicts the level itself, with a lognormal error.")
        return replace(endpoints, by_code=exponentiated), True
    if exponentiated or leaves("log10", *(residual.mean for residual in endpoints.by_code.values())):
        stream.note("Predictions are on DV's own scale, logarithms included: percentage errors mean little there.")
    return endpoints, False


def _require_stateable(translation: Translation) -> None:
    """Refuse a model that depends on anything but parameters, random effects, data items, amounts and time."""
    stream = translation.stream
    kinetics = translation.kinetics
    limits = [term for each in translation.endpoints.by_code.values() for term in each.censoring_terms]
    formulas = translation.computed.values()
    for term in within(*translation.terms, *limits, *formulas):
        _require_known(translation, term)
    if item("DV") in within(*translation.terms, *formulas):
        raise stream.refusal("the prediction or its error depends on DV", about="Y")
    if any(term.kind in ("THETA", "ETA", "A") for term in within(*limits)):
        fault = "which levels are beyond the limit, or the limit, depends on the model's predictions"
        raise stream.refusal(fault, about="F_FLAG")
    if TIME in within(*kinetics.dosing.values()):
        raise stream.refusal("a dose's parameters change at a model event time (MTIME)", about="MTIME(1)")
    for term in within(*kinetics.between_records, *kinetics.initial.values()):
        for column in leaves("item", term) if term.kind == "named" else ():
            if column.text in RECORD_KINDS:
                fault = f"the kinetics depend on {column.text}, and so on the kind of record"
                raise stream.refusal(fault, AS_A_COLUMN, about=term.text)


def _require_known(translation: Translation, term: Term) -> None:
    """Refuse a leaf whose value a model file cannot state."""
    stream = translation.stream
    values = translation.parameters.values
    name = term.text
    key = f"{term.kind}({name})"
    give_estimates = f"give the run's estimates with {spelling.option('ext')} or {spelling.option('listing')}."
    match term.kind:
        case "unknown" if array_of(name) in SET_BY_NONMEM:
            raise stream.refusal(f"the model reads {name}, which {SET_BY_NONMEM[array_of(name)]}", AS_A_COLUMN, name)
        case "unknown":
            fault = f"{name} is read before the code assigns it, so it comes from NONMEM or an earlier record"
            raise stream.refusal(fault, AS_A_COLUMN, name)
        case "retained":
            raise stream.refusal(f"{name} keeps its value from an earlier record", AS_A_COLUMN, name)
        case "doubtful":
            fault = f"{name} is random and is set under NEWIND alone, so NM-TRAN may make it 0 on other records"
            raise stream.refusal(
                fault, f"if it should keep its value, add ELSE {name}={name} in a copy of the file.", name
            )
        case "stale":
            hint = "compute it where it is used, in $DES or $ERROR, in a copy of the control stream."
            inputs = "amounts" if name.endswith("$PK") else "amounts, T or the subject"
            fault = f"{name} depends on {inputs}, and is used where NONMEM has an earlier value of it"
            raise stream.refusal(fault, hint, about=name.split()[0])
        case "missed":
            hint = f"if {name} never changes within a subject, remove that line from a copy of the file."
            fault = f"CALLFL or its equivalent keeps $PK from seeing {name} at every record"
            raise stream.refusal(fault, hint, about="CALLFL")
        case "A" if not 1 <= int(name) <= len(translation.compartments.names):
            hint = "check CMT and $MODEL. Only an observation can read the output compartment, and only with CMT."
            fault = f"{key} is the output compartment, or no compartment at all"
            raise stream.refusal(fault, hint, about=key if key in stream.lines else "Y")
        case "ETA" if f"OMEGA({name},{name})" not in values:
            raise stream.refusal(f"{key} has no $OMEGA", give_estimates, key)
        case "THETA" | "OMEGA" | "SIGMA" if key not in values or values[key].is_missing:
            raise stream.refusal(f"{key} has no value", give_estimates, key)
        case "EPS":
            raise stream.refusal(f"{key} is used outside Y", about=key)
