"""The result of a refit."""

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.estimation.free import Free
from nlmeval.estimation.problem import Minimum, Problem

_ILL_CONDITIONED = 1000.0  # the field's usual limit


@immutable
class Fit:
    """The estimates, with an account of how well the data determine them."""

    free: list[Free]
    frozen: Floats
    values: Floats
    ses: Floats
    method: str  # "exact likelihood", "FOCEI", "Laplace" or "maximum likelihood"
    errors: str  # how the standard errors were found
    penalty: float  # the prior's part of the objective
    on_bound: list[str]
    unidentified: list[str]
    condition_number: float
    evaluations: int
    minimum: Minimum
    problem: Problem

    @property
    def warnings(self) -> list[str]:
        """What a reader of the estimates should know. No warning names a subject."""
        found = []
        if self.on_bound:
            found.append(f"On a bound, so without a standard error: {', '.join(self.on_bound)}.")
        if self.unidentified:
            found.append(f"These data cannot identify {', '.join(self.unidentified)}: free fewer, or use --prior.")
        estimates = zip(self.free, self.values, self.ses, strict=True)
        vague = [each.name for each, value, se in estimates if each.is_variance and se > value]
        if vague:
            found.append(f"Poorly determined, with a standard error above the estimate: {', '.join(vague)}.")
        if self.condition_number > _ILL_CONDITIONED:
            found.append(f"The estimates are ill-conditioned (condition number {self.condition_number:.3g}).")
        if not self.minimum.smooth:
            cure = " The exact likelihood is smoother." if self.method in ("FOCEI", "Laplace") else ""
            found.append(f"The objective jumps near the estimates, so they may be off by a standard error.{cure}")
        return found
