"""The random effects in blocks of correlated ones, which is how other programs declare them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.formats.terms import Term, apply, item, leaf, named, number
from nlmeval.model.definition import Model


@immutable
class EffectBlock:
    """Effects that have no covariance with any others."""

    names: list[str]
    omega: Floats
    is_fixed: bool
    per: str | None = None  # the column of the occasions on which they are drawn afresh
    is_repeat: bool = False  # whether it is the block before it, for a later occasion

    @property
    def rows(self) -> list[list[float]]:
        """The lower triangle of the covariance matrix."""
        return [row[: position + 1] for position, row in enumerate(self.omega.tolist())]


def effect_blocks(model: Model) -> list[EffectBlock]:
    """Group a model's effects, keeping their order as far as possible."""
    entries = list(model.spec.random_effects.items())
    linked = (model.omega != 0) | np.eye(len(entries), dtype=bool)
    for middle in range(len(entries)):
        linked |= np.outer(linked[:, middle], linked[middle])
    blocks = []
    for members in dict.fromkeys(tuple(np.flatnonzero(row)) for row in linked):
        names, effects = zip(*(entries[member] for member in members), strict=True)
        is_fixed = all(effect.fixed for effect in effects)
        blocks.append(EffectBlock(list(names), model.omega[np.ix_(members, members)], is_fixed, effects[0].per))
    return blocks


def for_each_occasion(block: EffectBlock, occasions: int) -> Iterator[EffectBlock]:
    """Yield a block once, or a copy of it for each occasion."""
    if block.per is None:
        yield block
        return
    for occasion in range(1, occasions + 1):
        yield replace(block, names=[_on(name, occasion) for name in block.names], per=None, is_repeat=occasion > 1)


def chosen_by_occasion(block: EffectBlock, occasions: int, beyond: Term) -> dict[Term, Term]:
    """Map each effect that is drawn per occasion to the choice among its copies. On other occasions it is `beyond`."""
    choices = {}
    for name in block.names if block.per else ():
        choice = beyond
        for occasion in range(occasions, 0, -1):
            is_now = apply("==", item(str(block.per)), number(occasion))
            choice = apply("if", is_now, leaf("ETA", _on(name, occasion)), choice)
        choices[leaf("ETA", name)] = named(name, choice, -1)
    return choices


def _on(name: str, occasion: int) -> str:
    return f"{name} {occasion}"  # no name of the model's has a blank
