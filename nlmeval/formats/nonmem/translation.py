"""A control stream's meaning, as terms that depend only on what a model file can state."""

from dataclasses import dataclass, replace

from nlmeval.base import spelling
from nlmeval.formats.nonmem.code import PREDICTION, TIME, Interpreter, Variables
from nlmeval.formats.nonmem.compartments import Compartments, read_compartments
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.endpoints import Endpoints, ErrorCode
from nlmeval.formats.nonmem.items import DOSING_ITEMS, Items
from nlmeval.formats.nonmem.kinetics import Kinetics, read_kinetics
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.replacements import Replacements
from nlmeval.formats.nonmem.residuals import exponential
from nlmeval.formats.nonmem.terms import Term, item, leaf, leaves, substitute, within

_MODEL_TIMES = ("MTIME", "MPAST", "MNOW", "MNEXT")
_AS_A_COLUMN = "supply it as a column of the data instead, in a copy of the control stream."


@dataclass(frozen=True)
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

    @property
    def terms(self) -> list[Term]:
        """The terms that the model file must state."""
        observed = (term for residual in self.endpoints.by_code.values() for term in (residual.mean, residual.sd))
        return [*self.kinetics.terms, *observed]

    @property
    def order(self) -> list[int]:
        """NONMEM's compartment numbers, in the order of the model file.

        Our doses go to the first compartment by default, so without CMT in the data, NONMEM's default comes first.
        """
        numbers = range(1, len(self.compartments.names) + 1)
        if self.items.has("CMT"):
            return list(numbers)
        return sorted(numbers, key=lambda i: i != self.compartments.default_dose)


def translate(stream: ControlStream, items: Items, parameters: Parameters, observed: set[float]) -> Translation:
    """Follow the stream's code, and raise InputError for whatever a model file cannot state exactly.

    `observed` holds the CMT of the run's observations, if its data is at hand.
    """
    compartments = read_compartments(stream)
    replacements = Replacements(stream, items, parameters.labels | compartments.labels)
    interpreter = Interpreter(stream, items, replacements)
    if stream.all("PRED"):
        pk = {}
        error = interpreter.run("PRED", interpreter.start)
        kinetics = Kinetics(closed_form={}, derivatives={}, initial={}, dosing={})
    else:
        pk = _out_of_date(interpreter.run("PK", interpreter.start), "$PK")
        des = interpreter.run("DES", pk | {"T": TIME})
        handed_on = {name: term for name, term in _out_of_date(des, "$DES").items() if name != "T"}
        error = interpreter.run("ERROR", handed_on | {"F": interpreter.assignment("F", PREDICTION)})
        kinetics = read_kinetics(stream, compartments, pk, des)
    endpoints = ErrorCode(stream, items, compartments, parameters, kinetics, pk, error).endpoints(observed)
    exponentiated = {}
    for code, residual in endpoints.by_code.items():
        if mean := exponential(residual.mean):
            exponentiated[code] = replace(residual, mean=mean)
    is_logarithmic = len(exponentiated) == len(endpoints.by_code)
    if is_logarithmic:
        endpoints = replace(endpoints, by_code=exponentiated)
        stream.note("DV is a natural logarithm. The model predicts the level itself, with a lognormal error.")
    elif exponentiated or leaves("log10", *(residual.mean for residual in endpoints.by_code.values())):
        stream.note("Predictions are on DV's own scale, logarithms included: percentage errors mean little there.")
    aliases = {new: old for old, new in replacements.texts.items() if old not in parameters.labels}
    translation = Translation(stream, items, compartments, parameters, aliases, kinetics, endpoints, is_logarithmic)
    _require_stateable(translation)
    return translation


def _out_of_date(variables: Variables, record: str) -> Variables:
    """Mark what these variables took from amounts or T as stale, so that a later use of it is refused.

    Amounts that $PK reads are an earlier record's, and $DES leaves behind those of the solver's last step.
    """
    moving = [*leaves("A", *variables.values()), TIME]
    return {
        name: substitute(term, dict.fromkeys(moving, leaf("stale", f"{name} in {record}")))
        for name, term in variables.items()
    }


def _require_stateable(translation: Translation) -> None:
    """Refuse a model that depends on anything but parameters, random effects, data items, amounts and time."""
    stream = translation.stream
    kinetics = translation.kinetics
    parameters = translation.parameters
    limits = [term for each in translation.endpoints.by_code.values() for term in (each.censored, each.limit)]
    for term in within(*translation.terms, *limits):
        key = f"{term.kind}({term.text})"
        match term.kind:
            case "unknown" if term.text.startswith(_MODEL_TIMES):
                raise stream.refusal(f"{term.text} switches parameters at a model event time (MTIME)")
            case "unknown":
                fault = f"{term.text} is read before the code assigns it, so it comes from NONMEM or an earlier record"
                raise stream.refusal(fault, _AS_A_COLUMN)
            case "retained":
                raise stream.refusal(f"{term.text} keeps its value from an earlier record", _AS_A_COLUMN)
            case "stale":
                hint = "compute it where it is used, in $DES or $ERROR, in a copy of the control stream."
                raise stream.refusal(f"{term.text} depends on amounts or T, and is used after they have moved on", hint)
            case "A" if not 1 <= int(term.text) <= len(translation.compartments.names):
                raise stream.refusal(f"{key} is the output compartment, or no compartment at all")
            case "ETA" if f"OMEGA({term.text},{term.text})" not in parameters.values:
                raise stream.refusal(f"{key} has no $OMEGA", f"give the run's estimates with {spelling.option('ext')}.")
            case "THETA" | "OMEGA" | "SIGMA" if key not in parameters.values or parameters.values[key].is_missing:
                raise stream.refusal(f"{key} has no value", f"give the run's estimates with {spelling.option('ext')}.")
            case "EPS":
                raise stream.refusal(f"{key} is used outside Y")
    if item("DV") in within(*translation.terms):
        raise stream.refusal("the prediction or its error depends on DV")
    if any(term.kind in ("THETA", "ETA", "A") for term in within(*limits)):
        raise stream.refusal("which levels are below the limit, or the limit, depends on the model's predictions")
    for column in leaves("item", *kinetics.between_records, *kinetics.initial.values()):
        if column.text in (*DOSING_ITEMS, "MDV"):
            raise stream.refusal(f"the kinetics depend on {column.text}, and so on the kind of record", _AS_A_COLUMN)
