"""Names for THETAs, ETAs and SIGMAs, from their author's labels and comments where those make good ones."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable

from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.printing import free_name
from nlmeval.formats.nonmem.terms import Term
from nlmeval.model.equations import FUNCTIONS

_NUMBERING = re.compile(r"^[\s\W]*((THETA|TH|OMEGA|OM|ETA|SIGMA|EPS|ERR)[\s_]*)?\(?\d+(,\d+)?\)?(\b|_)", re.IGNORECASE)
_SAYS_WHAT_IT_IS = re.compile(r"eta|om|iiv|iov|bsv|bov|ppv|kappa|sig", re.IGNORECASE)
_PREFIXES = {"THETA": "theta", "ETA": "eta", "SIGMA": "sigma", "OMEGA": "omega"}
_LONGEST = 24


def name_in(comment: str) -> str:
    """
    >>> [name_in(text) for text in ("1. CL (L/h)", "[LN(V1)]", "log Cl", "THETA(3) KA ; 1/h", "as in the last run")]
    ['CL', 'LN_V1', 'log_Cl', 'KA', '']
    """
    text = _NUMBERING.sub("", comment.strip("; \t")).strip("; \t").partition(";")[0]
    words = re.findall(r"[A-Za-z0-9_]+", re.split(r"(?<=\S)\s+[(\[]|[,:=]\s", text.strip(" \t-.:"))[0])
    name = "_".join(words)
    return name if len(words) <= 3 and len(name) <= _LONGEST and name.isidentifier() and text.isascii() else ""


def name_parameters(
    terms: list[Term], parameters: Parameters, aliases: dict[str, str], taken: Iterable[str]
) -> dict[Term, str]:
    """`terms` are all that the model is made of, and `aliases` what $ABBREVIATED calls them."""
    variables = [term for term in terms if term.kind == "named"]
    assignments = Counter(term.text for term in variables)
    # After TVCL = THETA(1), the parameter can simply be TVCL.
    copies = {term.parts[0]: term.text for term in variables if assignments[term.text] == 1}
    wanted = {}
    for term in (term for term in terms if term.kind in _PREFIXES):
        key = f"{term.kind}({term.text})"
        entry = parameters.values[f"OMEGA({term.text},{term.text})" if term.kind == "ETA" else key]
        alias = re.sub(r"^\w+\((\w+)\)$", r"\1", aliases.get(key, ""))
        describes_the_row = term.kind == "ETA" and re.search("cov|corr", entry.comment, re.IGNORECASE)
        wanted[term] = entry.label or name_in(alias) or name_in("" if describes_the_row else entry.comment)
    mentions = Counter((term.kind, name.upper()) for term, name in wanted.items())
    reserved = {name.upper() for name in (*taken, "t", "pi", "prediction", *FUNCTIONS, *keyword.kwlist)}
    names: dict[Term, str] = {}
    for term, name in wanted.items():
        name = name if mentions[term.kind, name.upper()] == 1 else ""
        copy = copies.get(term, "") if term.kind == "THETA" else ""
        if copy and copy not in reserved and name.upper() in ("", copy):
            names[term] = copy
            continue
        is_unclear = term.kind != "THETA" and not _SAYS_WHAT_IT_IS.match(name)
        if name and (is_unclear or name.upper() in {*reserved, *assignments}):
            name = f"{_PREFIXES[term.kind]}_{name}"
        numbered = term.kind + "_".join(dict.fromkeys(term.text.split(",")))
        names[term] = free_name(name or numbered, [*reserved, *assignments, *names.values()])
    return names
