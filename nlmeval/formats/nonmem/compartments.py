"""The compartments that an ADVAN implies, or that $MODEL lists."""

import keyword
import re
from dataclasses import replace

from nlmeval.base.immutable import immutable
from nlmeval.data.compartments import OUTPUT
from nlmeval.formats.nonmem.control import ControlStream, Record
from nlmeval.formats.nonmem.options import Option, OptionList
from nlmeval.formats.nonmem.subroutines import Subroutines
from nlmeval.formats.printing import free_name
from nlmeval.model.equations import FUNCTIONS

# ADVAN -> how many compartments besides the depot, and whether there is a depot
CLOSED_FORMS = {1: (1, False), 2: (1, True), 3: (2, False), 4: (2, True), 11: (3, False), 12: (3, True)}
MICHAELIS_MENTEN = 10
GENERAL_LINEAR = (5, 7)
_DIFFERENTIAL = (6, 8, 9, 13, 14, 15, 16, 17, 18)

# What these options of $MODEL ask for, unless they are zero.
_UNLESS_ZERO = {"NEQUILIBRIUM": "asks for equilibrium compartments", "I_SS": "starts each subject at a steady state"}
MODEL_OPTIONS = OptionList(
    translated=("COMPARTMENTS", "NCOMPARTMENTS", *_UNLESS_ZERO),
    harmless=("NPARAMETERS", "NPARAMS"),
    refused={"LINK": "joins compartments for a PK routine in Fortran"},
    aliases={"NCM": "NCOMPARTMENTS", "NCOMPS": "NCOMPARTMENTS"},
)
COMPARTMENT_ATTRIBUTES = OptionList(
    translated=("DEFDOSE", "DEFOBSERVATION", "NODOSE", "INITIALOFF"),
    harmless=("NOOFF", "EXCLUDE"),  # one only forbids data, and the other is for equilibrium compartments
    refused={"EQUILIBRIUM": "makes a compartment algebraic"},
)
_MOST_COMPARTMENTS = 999  # NM-TRAN's own limit
_SHORTEST_LEADING_ATTRIBUTE = 4  # a shorter word in the first place is the compartment's name
# COMP, then a list in brackets, a name that is not the next option, or nothing.
_COMPARTMENT = re.compile(
    r"""\bCOM(?:P|PA|PAR|PART|PARTM|PARTME|PARTMEN|PARTMENTS?)?\d*\b(?:
        \s*=?\s*\((?P<list>(?:"[^"]*"|'[^']*'|[^()])*)\)
        | (?:[ \t]*=[ \t]*|[ \t]+)(?!COM(?:P|PARTMENTS?)?\b)(?P<name>"[^"]*"|'[^']*'|[^\s,=()]++)(?!\s*[=(]|[ \t]+\d)
        | \s*=?
    )""",
    re.VERBOSE,
)
_WORD = re.compile(r""""[^"]*"|'[^']*'|[^\s,&]+""")


@immutable
class Compartments:
    """A model's ADVAN and its compartments, which are numbered from 1. A $PRED model has ADVAN 0 and none."""

    advan: int = 0
    trans: int = 1
    names: tuple[str, ...] = ()
    default_dose: int = 1
    default_observation: int = 1
    initially_off: tuple[int, ...] = ()
    stated_names: tuple[str, ...] = ()  # as $MODEL spells them

    @property
    def output(self) -> int:
        """The number of NONMEM's output compartment, which collects what is eliminated."""
        return len(self.names) + 1

    @property
    def is_fixed(self) -> bool:
        """Whether the ADVAN fixes the compartments, so that $MODEL does not list them."""
        return self.advan in (*CLOSED_FORMS, MICHAELIS_MENTEN)

    def with_output(self) -> "Compartments":
        """Return these compartments with the output compartment as one more, which starts switched off."""
        names = [free_name(name, self.names) if name == OUTPUT else name for name in self.names]
        return replace(self, names=(*names, OUTPUT), initially_off=(*self.initially_off, self.output))

    @property
    def labels(self) -> dict[str, str]:
        """The replacements that compartment names stand for, such as A(CENTRAL) -> A(2)."""
        numbered = [*enumerate(self.names, 1), *enumerate(self.stated_names, 1)]
        return {
            f"{array}({name.upper()})": f"{array}({i})"
            for i, name in numbered
            for array in ("A", "DADT", "A_0")
            if name.isidentifier()
        }


@immutable
class _Listed:
    """One compartment of $MODEL."""

    name: str
    attributes: frozenset[str] = frozenset()


def read_compartments(stream: ControlStream, subroutines: Subroutines) -> Compartments:
    """Read the compartments that the ADVAN implies, or else those that $MODEL lists."""
    advan = subroutines.advan
    trans = subroutines.trans
    if stream.all("PRED"):
        _refuse_unused(stream, ("PK", "ERROR", "DES", "MODEL"), "$PRED")
        return Compartments()
    if advan not in _DIFFERENTIAL:
        _refuse_unused(stream, ("DES",), f"ADVAN{advan}")
    if advan in CLOSED_FORMS or advan == MICHAELIS_MENTEN:
        for record in stream.all("MODEL"):
            stream.note(f"$MODEL on line {record.line} was left out, since ADVAN{advan} has its own compartments.")
        size, has_depot = CLOSED_FORMS.get(advan, (1, False))
        names = ("central", "peripheral", "peripheral2")[:size]
        if has_depot:
            return Compartments(advan, trans, ("depot", *names), default_observation=2)
        return Compartments(advan, trans, names)
    chosen = stream.all("SUBROUTINES")[0]
    if advan not in GENERAL_LINEAR + _DIFFERENTIAL:
        raise chosen.refusal(f"ADVAN{advan} is not a routine that nlmeval knows")
    listed = _listed_compartments(stream)
    if not listed:
        raise chosen.refusal(f"ADVAN{advan} needs the compartments of $MODEL")
    if advan in _DIFFERENTIAL and not stream.all("DES"):
        raise chosen.refusal(f"ADVAN{advan} needs $DES")
    return _with_defaults(listed, advan, trans)


def _refuse_unused(stream: ControlStream, names: tuple[str, ...], chosen: str) -> None:
    for record in stream.records:
        if record.name in names:
            hint = "check $SUBROUTINES, or remove that record from a copy of the file."
            raise record.refusal(f"${record.name} has no place beside {chosen}", hint)


def _listed_compartments(stream: ControlStream) -> list[_Listed]:
    listed: list[_Listed] = []
    count = None
    for record in stream.all("MODEL"):
        code = record.code.upper()
        listed += [_compartment(record, found) for found in _COMPARTMENT.finditer(code)]
        rest = _COMPARTMENT.sub(lambda found: re.sub(r".", " ", found[0]), code)
        for option in MODEL_OPTIONS.read(replace(record, text=rest)):
            if option.name in _UNLESS_ZERO and option.value != "0":
                raise option.refusal(_UNLESS_ZERO[option.name])
            if option.name == "COMPARTMENTS":
                raise option.refusal("cannot be read", "write it as COMP=(name attributes).")
            if option.name == "NCOMPARTMENTS":
                count = option
    if count is None:
        return listed
    if not count.value.isdecimal() or int(count.value) < len(listed):
        raise count.refusal(f"is `{count.value}`, but {len(listed)} are listed", "correct it, in a copy of the file.")
    if int(count.value) > _MOST_COMPARTMENTS:
        raise count.refusal(f"is above {_MOST_COMPARTMENTS}", "correct it, in a copy of the file.")
    return listed + [_Listed("")] * (int(count.value) - len(listed))


def _compartment(record: Record, found: re.Match[str]) -> _Listed:
    """Read a compartment's name, which comes first if it has one, and its attributes."""
    offset = found.string.count("\n", 0, found.start())
    words = _WORD.findall(found["list"] or found["name"] or "")
    name = ""
    if words and not (len(words[0]) >= _SHORTEST_LEADING_ATTRIBUTE and COMPARTMENT_ATTRIBUTES.name_of(words[0])):
        name = words.pop(0).strip("\"'")
    attributes = set()
    for word in words:
        attribute = Option(record, offset, word, "")
        if word == "DEF":
            raise attribute.refusal("could be DEFDOSE or DEFOBSERVATION", "write it out, in a copy of the file.")
        attributes.add(COMPARTMENT_ATTRIBUTES.checked(attribute).name)
    return _Listed(name, frozenset(attributes))


def _usable_name(stated: str) -> str:
    """Make a name for the model file. Return "" if the equations could not use it."""
    name = re.sub(r"\W+", "_", stated).strip("_").lower()
    is_reserved = keyword.iskeyword(name) or name in ("t", "prediction", *FUNCTIONS)
    return name if name.isidentifier() and not is_reserved else ""


def _with_defaults(listed: list[_Listed], advan: int, trans: int) -> Compartments:
    """Name the compartments, and find the default ones for doses and observations as NM-TRAN does."""
    numbered = dict(enumerate(listed, 1))
    names: list[str] = []
    for i, compartment in numbered.items():
        names.append(free_name(_usable_name(compartment.name) or f"comp{i}", names))

    def having(attribute: str) -> list[int]:
        return [i for i, compartment in numbered.items() if attribute in compartment.attributes]

    def called(name: str) -> list[int]:
        return [i for i, compartment in numbered.items() if compartment.name == name]

    dosable = [i for i in (*called("DEPOT"), *numbered) if i not in having("NODOSE")]
    initially_on = [i for i in numbered if i not in having("INITIALOFF")]
    return Compartments(
        advan,
        trans,
        tuple(names),
        default_dose=[*having("DEFDOSE"), *dosable, 1][0],
        default_observation=[*having("DEFOBSERVATION"), *called("CENTRAL"), *initially_on, 1][0],
        initially_off=tuple(having("INITIALOFF")),
        stated_names=tuple(compartment.name for compartment in listed),
    )
