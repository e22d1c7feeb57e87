"""$SUBROUTINES and $MODEL: which ADVAN, and its compartments."""

import keyword
import re
from dataclasses import dataclass

from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.printing import free_name
from nlmeval.model.equations import FUNCTIONS

# ADVAN -> how many compartments besides the depot, and whether there is a depot
CLOSED_FORMS = {1: (1, False), 2: (1, True), 3: (2, False), 4: (2, True), 11: (3, False), 12: (3, True)}
MICHAELIS_MENTEN = 10
GENERAL_LINEAR = (5, 7)
_DIFFERENTIAL = (6, 8, 9, 13, 14, 15, 16, 17, 18)
_USER_ROUTINES = ("PRED", "PK", "ERROR", "DES", "AES", "MODEL", "CONTR", "CCONTR", "CRIT", "MIX", "INFN")
_ATTRIBUTES = ("INITIALOFF", "NOOFF", "NODOSE", "EQUILIBRIUM", "EXCLUDE", "DEFOBSERVATION", "DEFDOSE")
_SHORTEST_ABBREVIATION = 4  # of an attribute; a shorter word is taken for part of the name


@dataclass(frozen=True)
class Compartments:
    """A model's ADVAN and its compartments, which are numbered from 1. A $PRED model has ADVAN 0 and none."""

    advan: int = 0
    trans: int = 1
    names: tuple[str, ...] = ()
    default_dose: int = 1
    default_observation: int = 1

    @property
    def labels(self) -> dict[str, str]:
        """The replacements that compartment names stand for, such as A(CENTRAL) -> A(2)."""
        numbered = list(enumerate(self.names, 1))
        return {f"{array}({name.upper()})": f"{array}({i})" for i, name in numbered for array in ("A", "DADT", "A_0")}


def read_compartments(stream: ControlStream) -> Compartments:
    """Read the compartments that the ADVAN implies, or else those that $MODEL lists."""
    code = " ".join(record.code.upper() for record in stream.all("SUBROUTINES"))
    if supplied := re.search(rf"\b({'|'.join(_USER_ROUTINES)})\s*=", code):
        raise stream.refusal(f"$SUBROUTINES supplies its own {supplied[1]} routine in Fortran")
    if stream.all("PRED"):
        return Compartments()
    found = dict(re.findall(r"(ADVAN|TRANS)\s*=?\s*(\d+)", code))
    advan = int(found.get("ADVAN", 1))
    trans = int(found.get("TRANS", 1))
    if advan in CLOSED_FORMS or advan == MICHAELIS_MENTEN:
        size, has_depot = CLOSED_FORMS.get(advan, (1, False))
        names = ("central", "peripheral", "peripheral2")[:size]
        if has_depot:
            return Compartments(advan, trans, ("depot", *names), default_observation=2)
        return Compartments(advan, trans, names)
    if advan not in GENERAL_LINEAR + _DIFFERENTIAL:
        raise stream.refusal(f"ADVAN{advan}")
    return _from_model_record(stream, advan, trans)


def _listed_compartments(stream: ControlStream) -> list[list[str]]:
    """Return the words that $MODEL gives each compartment: its name and its attributes."""
    listed: list[list[str]] = []
    size = 0
    for record in stream.all("MODEL"):
        if found := re.search(r"\b(LINK|I_SS|NEQ\w*(?!\w|\s*=\s*0))", record.code.upper()):
            raise stream.refusal(f"the {found[1]} option of $MODEL")
        size = int(record.option(r"NC\w*") or size)
        code = re.sub(r"\bCOMP\d+(?=\s*[=(])", "COMP", record.code.upper().replace(",", " "))
        code = re.sub(r"\b(COMP\w*)\s*=(?=\s*(?:COMP\w*\s*[=(]|\Z))", r"\1=()", code)  # a compartment without a name
        listed += record.parsed(code).get_option_lists("COMPARTMENTS")
    return listed + [[]] * (size - len(listed))  # NCOMPARTMENTS may count more than are listed


def _attributes_meant(word: str) -> set[str]:
    return {full for full in _ATTRIBUTES if len(word) >= _SHORTEST_ABBREVIATION and full.startswith(word)}


def _usable_name(words: list[str]) -> str:
    """Make a name of the words that are not attributes. Return "" if the equations could not use it."""
    name = "_".join(word for word in words if not _attributes_meant(word))
    name = re.sub(r"\W+", "_", name).strip("_").lower()
    is_reserved = keyword.iskeyword(name) or name in ("t", "prediction", *FUNCTIONS)
    return name if name.isidentifier() and not is_reserved else ""


def _from_model_record(stream: ControlStream, advan: int, trans: int) -> Compartments:
    listed = _listed_compartments(stream)
    if not listed:
        raise stream.refusal(f"ADVAN{advan} without the compartments of $MODEL")
    names: list[str] = []
    attributes: dict[int, set[str]] = {}
    for i, words in enumerate(listed, 1):
        names.append(free_name(_usable_name(words) or f"comp{i}", names))
        attributes[i] = {attribute for word in words for attribute in _attributes_meant(word)}

    def default(attribute: str, name: str, otherwise: int) -> int:
        """Find the compartment that has the attribute, or else the one that has the name, as NM-TRAN does."""
        marked = [i for i, own in attributes.items() if attribute in own]
        if marked:
            return marked[0]
        return names.index(name) + 1 if name in names else otherwise

    first_dosable = next((i for i, own in attributes.items() if "NODOSE" not in own), 1)
    default_dose = default("DEFDOSE", "depot", first_dosable)
    default_observation = default("DEFOBSERVATION", "central", 1)
    for i, own in attributes.items():
        if "EQUILIBRIUM" in own:
            raise stream.refusal(f"compartment {names[i - 1].upper()} of $MODEL is EQUILIBRIUM")
        if "INITIALOFF" in own and i != default_dose:  # a dose turns its own compartment on
            raise stream.refusal(f"compartment {names[i - 1].upper()} of $MODEL is INITIALOFF")
    return Compartments(advan, trans, tuple(names), default_dose, default_observation)
