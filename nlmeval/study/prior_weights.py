"""Trying several prior weights on the same subjects is a selection, whichever of them is kept."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from nlmeval.base.arrays import Bools
from nlmeval.base.immutable import immutable
from nlmeval.base.progress import note
from nlmeval.model.definition import Model
from nlmeval.results.scores import Scored
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Targeting
from nlmeval.specs.values import Json, number_text
from nlmeval.study.development import ancestors
from nlmeval.study.entry import Entry
from nlmeval.study.history import History

if TYPE_CHECKING:
    from nlmeval.study.labels import Labels  # it loads the engine, which a report should not wait for

S = TypeVar("S", bound=Targeting)
R = TypeVar("R", bound=Scored)


@immutable
class WeightTrial:
    """A command's prior weight, and the earlier looks at its subjects that had another."""

    asked: Targeting
    others: list[Entry]

    @classmethod
    def of(cls, labels: "Labels", spec: Targeting, subjects: Bools, models: Sequence[Model]) -> "WeightTrial":
        """A look with any model may have prompted a flattened prior. The stated one is a choice only for its own."""
        if not set(spec.targets) & set(INDIVIDUAL_TARGETS):
            return cls(spec, [])
        hashes = {*(model.content_hash for model in models), *ancestors(models)}
        others = [
            entry
            for entry in labels.looks.at(subjects)
            if "targets" in entry.options
            and _weight(entry) != spec.prior_weight
            and (spec.prior_weight != 1 or entry.named & hashes)
        ]
        return cls(spec, others)

    def labelling(self, spec: S, labels: "Labels") -> S:
        """Give a spec whose forecasts are labelled as they must be, and say why if that is `selected`."""
        if self.others:
            labels.warn(
                f"{self._tried} Keeping the best is a selection, so these forecasts are labelled `selected`. "
                "Test the weight that you keep on other subjects."
            )
        return spec.replace(weight_was_chosen=bool(self.others))

    def identity(self, also: Json) -> Json:
        """Add to a step's identity, so that going back to the best weight does not bring back its first label."""
        names_a_weight = self.asked.was_given("prior_weight") or self.asked.prior_weight != 1
        return [also, "prior weight chosen"] if self.others and names_a_weight else also

    def noted(self, result: R) -> R:
        """Warn if this is a stored score from before the other weights were tried."""
        came_first = result.repeated and any(entry.step > (result.step or 0) for entry in self.others)
        if came_first and "selected" not in result.evidence_labels:
            note(f"{self._tried} This score came first; a new one here would be `selected`.", "warning")
        return result

    @property
    def _tried(self) -> str:
        weights = {_weight(entry): entry.step for entry in reversed(self.others)}
        listed = ", ".join(f"{number_text(weight)} in step {step}" for weight, step in sorted(weights.items()))
        return f"These subjects were also looked at with another prior weight: {listed}."


def has_later_rivals(history: History, entry: Entry) -> bool:
    """Say whether a step had a prior weight of its own choosing, and a later one tried another on its subjects."""
    later = (each for each in history.entries[entry.step :] if each.subjects.scored & entry.subjects.scored)
    return _weight(entry) != 1 and any(_has_forecasts(each) and _weight(each) != _weight(entry) for each in later)


def _has_forecasts(entry: Entry) -> bool:
    return bool(set(Targeting.from_stored(entry.options).targets) & set(INDIVIDUAL_TARGETS))


def _weight(entry: Entry) -> float:
    return Targeting.from_stored(entry.options).prior_weight
