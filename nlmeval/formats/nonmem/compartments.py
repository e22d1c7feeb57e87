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


@dataclass(frozen=True)
class Compartments:
    """Numbered from 1. A $PRED model has ADVAN 0 and none."""

    advan: int = 0
    trans: int = 1
    names: tuple[str, ...] = ()
    default_dose: int = 1
    default_observation: int = 1

    @property
    def labels(self) -> dict[str, str]:
        """Such as A(CENTRAL) -> A(2)."""
        numbered = list(enumerate(self.names, 1))
        return {f"{array}({name.upper()})": f"{array}({i})" for i, name in numbered for array in ("A", "DADT", "A_0")}


def read_compartments(stream: ControlStream) -> Compartments:
    code = " ".join(record.code.upper() for record in stream.all("SUBROUTINES"))
    if supplied := re.search(rf"\b({'|'.join(_USER_ROUTINES)})\s*=", code):
        raise stream.refusal(f"$SUBROUTINES supplies its own {supplied[1]} routine in Fortran")
    if stream.all("PRED"):
        return Compartments()
    found = dict(re.findall(r"(ADVAN|TRANS)\s*=?\s*(\d+)", code))
    advan, trans = int(found.get("ADVAN", 1)), int(found.get("TRANS", 1))
    if advan in CLOSED_FORMS or advan == MICHAELIS_MENTEN:
        size, has_depot = CLOSED_FORMS.get(advan, (1, False))
        names = ("depot",) * has_depot + ("central", "peripheral", "peripheral2")[:size]
        return Compartments(advan, trans, names, 1, 1 + has_depot)
    if advan not in GENERAL_LINEAR + _DIFFERENTIAL:
        raise stream.refusal(f"ADVAN{advan}")
    return _from_model_record(stream, advan, trans)


def _from_model_record(stream: ControlStream, advan: int, trans: int) -> Compartments:
    listed: list[list[str]] = []
    size = 0
    for record in stream.all("MODEL"):
        if found := re.search(r"\b(LINK|I_SS|NEQ\w*(?!\w|\s*=\s*0))", record.code.upper()):
            raise stream.refusal(f"the {found[1]} option of $MODEL")
        size = int(record.option(r"NC\w*") or size)
        code = re.sub(r"\bCOMP\d+(?=\s*[=(])", "COMP", record.code.upper().replace(",", " "))
        code = re.sub(r"\b(COMP\w*)\s*=(?=\s*(?:COMP\w*\s*[=(]|\Z))", r"\1=()", code)  # a compartment without a name
        listed += record.parsed(code).get_option_lists("COMPARTMENTS")
    listed += [[]] * (size - len(listed))
    if not listed:
        raise stream.refusal(f"ADVAN{advan} without the compartments of $MODEL")
    names: list[str] = []
    attributes: list[set[str]] = []
    for i, words in enumerate(listed, 1):
        meanings = {word: {full for full in _ATTRIBUTES if len(word) > 3 and full.startswith(word)} for word in words}
        attributes.append(set().union(*meanings.values()))
        name = re.sub(r"\W+", "_", "_".join(word for word in words if not meanings[word])).strip("_").lower()
        usable = name.isidentifier() and not keyword.iskeyword(name) and name not in ("t", "prediction", *FUNCTIONS)
        names.append(free_name(name if usable else f"comp{i}", names))

    def default(attribute: str, name: str, otherwise: int) -> int:
        marked = [i for i, own in enumerate(attributes, 1) if attribute in own]
        return marked[0] if marked else names.index(name) + 1 if name in names else otherwise

    first_dosable = next((i for i, own in enumerate(attributes, 1) if "NODOSE" not in own), 1)
    dose = default("DEFDOSE", "depot", first_dosable)
    for i, own in enumerate(attributes, 1):
        if "EQUILIBRIUM" in own or ("INITIALOFF" in own and i != dose):
            attribute = "EQUILIBRIUM" if "EQUILIBRIUM" in own else "INITIALOFF"
            raise stream.refusal(f"compartment {names[i - 1].upper()} of $MODEL is {attribute}")
    return Compartments(advan, trans, tuple(names), dose, default("DEFOBSERVATION", "central", 1))
