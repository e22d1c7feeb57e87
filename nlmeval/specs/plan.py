"""A whole study stated beforehand, in one file. Its keys are the commands' options."""

from collections.abc import Mapping
from typing import TypeVar

from nlmeval.base.documents import Document, Key
from nlmeval.base.errors import near_miss
from nlmeval.base.immutable import immutable
from nlmeval.specs.advice import UpdateSpec
from nlmeval.specs.commands import CompareSpec, EvaluateSpec, RecalibrateSpec, RefitSpec, ScoreSpec
from nlmeval.specs.groups import Criteria
from nlmeval.specs.spec import OptionError, Spec
from nlmeval.specs.values import BadValue, Json, Kind, Several, Text

S = TypeVar("S", bound=Spec)
V = TypeVar("V")

AS_ADVISED = "as-advised"


class PlanOptions(ScoreSpec, CompareSpec):
    """The options at the top of a plan. Each step takes those that its command has."""

    require = Criteria.require  # as plans have always recorded it


def _keys(spec: type[Spec]) -> list[str]:
    return [option.key for option in spec.options() if option.recorded and option.help]


def _own_keys(spec: type[Spec]) -> list[str]:
    """Those that cannot be stated at the top."""
    return [key for key in _keys(spec) if key not in _keys(PlanOptions)]


_EVALUATION_KEYS = [*_own_keys(EvaluateSpec), "require", "primary_metric"]
_NOT_QUOTED = ("holdout_where", "updates")  # in a list of changes: one may hold a patient's values, the other is long


@immutable
class PlannedUpdate:
    """One entry of a plan's `updates`."""

    spec: UpdateSpec | None  # None: as advised
    edited: str | None = None  # the file that a refit starts from, in place of the frozen model

    def identity(self) -> Json:
        """Equal for updates that ask the same."""
        return [self.spec.identity(), self.spec.was_given("targets"), bool(self.edited)] if self.spec else None


@immutable
class Plan:
    """A plan's keys, parsed. Its paths are as written, relative to its file."""

    models: tuple[str, ...]
    data: str
    options: PlanOptions
    updates: list[PlannedUpdate]
    evaluation: EvaluateSpec

    @classmethod
    def parse(cls, document: Document) -> "Plan":
        """Every fault is reported with its line."""
        top = dict(document.content)
        sections = ("models", "data", "updates", "evaluate")
        # A revision refers to a step of one study, so no plan can foresee it.
        _require_known(document, (), top, [*sections, *(key for key in _keys(PlanOptions) if key != "revises")])
        models = _value(document, ("models",), Several(Text()), top)
        data = _value(document, ("data",), Text(), top)
        options = _spec(document, (), PlanOptions, {key: value for key, value in top.items() if key not in sections})
        updates = top.get("updates") or []
        if not isinstance(updates, list):
            raise document.error(("updates",), "should be a list.", "start each update with `- `.")
        plan = cls(
            models,
            data,
            options,
            [_update(document, ("updates", position), each, options) for position, each in enumerate(updates)],
            _evaluation(document, top.get("evaluate") or {}),
        )
        if plan.updates and not (options.seals or plan.evaluation.folds):
            hint = "add `holdout: 0.3` or `evaluate: {folds: 5}`."
            raise document.error(("updates",), "nothing could judge these.", hint)
        if plan.evaluation.best_set and not options.seals:
            raise document.error(("evaluate", "best_set"), "needs held-out subjects.", "add `holdout: 0.3`.")
        return plan

    def statements(self) -> dict[str, Json]:
        """What the plan asks, by key. Equal for plans that ask the same, however they were written."""
        top = {key: self.options.identity().get(key) for key in _keys(PlanOptions)}
        for key in ("primary_metric", "targets"):  # stating the default changes what a conclusion is drawn from
            top[key] = [top[key], self.options.was_given(key)]
        evaluation = {f"evaluate.{key}": self.evaluation.identity().get(key) for key in _EVALUATION_KEYS}
        return top | {"updates": [update.identity() for update in self.updates]} | evaluation

    def changes_from(self, earlier: "Plan") -> dict[str, str]:
        """Describe how each key that asks something else has changed."""
        before = earlier.statements()
        changes = {}
        for key, value in self.statements().items():
            if value == before[key]:
                continue
            if key in _NOT_QUOTED:
                changes[key] = f"{key} changed"
            else:
                changes[key] = f"{key} changed from {earlier._shown(key)} to {self._shown(key)}"
        return changes

    def _shown(self, key: str) -> str:
        section, _, name = key.rpartition(".")
        value = (self.evaluation if section else self.options).stored()[name]
        if isinstance(value, list):
            return f"[{', '.join(map(str, value))}]"
        return "none" if value is None else str(value)

    def update_spec(self, update: S) -> S:
        """An update, with the options from the top that bear on it."""
        return self.options.replace(targets=None).part(type(update)).overridden_by(update)

    def evaluation_specs(self, bound: bool = False) -> list[EvaluateSpec]:
        """In folds if there are any, and then on the hold-out if there is one. The last has the criteria.

        An update that is `bound` to one target brings its own.
        """
        common = self.options.replace(require=None).part(EvaluateSpec)
        if bound:
            common = common.replace(targets=None)
        specs = []
        if self.evaluation.folds:
            in_folds = common.replace(auc=None, bands=None, earlier_levels=None)
            in_folds = in_folds.overridden_by(self.evaluation.replace(best_set=None))
            specs.append(in_folds.replace(require=None) if self.options.seals else in_folds)
        if self.options.seals:
            specs.append(common.overridden_by(self.evaluation.replace(folds=None, repeats=None)))
        return specs


def _value(document: Document, place: Key, kind: Kind[V], content: Mapping[str, object]) -> V:
    key = str(place[-1])
    if content.get(key) in (None, []):
        raise document.error(place, "this key needs a value.", f"add `{key}: ...`.")
    try:
        return kind.read(content[key])
    except BadValue as bad:
        raise document.error(place, bad.fault, bad.hint) from None


def _require_known(document: Document, place: Key, content: Mapping[str, object], allowed: list[str]) -> None:
    for key in content:
        if key not in allowed:
            raise document.error((*place, key), "unknown key.", near_miss(key, allowed))


def _spec(document: Document, place: Key, kind: type[S], content: Mapping[str, object]) -> S:
    try:
        return kind(**content)
    except OptionError as error:
        raise document.error(
            (*place, error.key) if error.key in content else place, error.message, error.hint
        ) from None


def _update(document: Document, place: Key, content: object, options: PlanOptions) -> PlannedUpdate:
    if content in (AS_ADVISED, "as advised"):
        return PlannedUpdate(None)
    if not isinstance(content, dict) or ("recalibrate" in content) == ("refit" in content):
        raise document.error(place, f"write `{AS_ADVISED}`, `recalibrate: METHOD` or `refit: [NAMES]`.")
    if "refit" in content:
        spec = _named_update(document, place, content, RefitSpec, "free", ["edited"])
        return PlannedUpdate(
            spec, _value(document, (*place, "edited"), Text(), content) if "edited" in content else None
        )
    update = _named_update(document, place, content, RecalibrateSpec, "method", ["target"])
    if update.was_given("targets") and update.primary not in options.targets:
        fault = f"the plan recalibrates {update.primary}, but does not score it."
        raise document.error((*place, "target"), fault, "add it to `targets`.")
    return PlannedUpdate(update)


def _named_update(
    document: Document, place: Key, content: dict[str, object], kind: type[S], main_key: str, more_keys: list[str]
) -> S:
    """The command's name stands for its main option, as in `refit: [CL]`."""
    allowed = [kind.command, *more_keys, *(key for key in _own_keys(kind) if key != main_key)]
    for key in content:
        if key not in allowed:
            raise document.error((*place, key), f"is not a key of a `{kind.command}` update.", near_miss(key, allowed))
    if not content[kind.command]:
        raise document.error((*place, kind.command), "needs a value.")
    options = {main_key if key == kind.command else key: value for key, value in content.items() if key != "edited"}
    return _spec(document, place, kind, options)


def _evaluation(document: Document, content: object) -> EvaluateSpec:
    place = ("evaluate",)
    if not isinstance(content, dict):
        raise document.error(place, "should be `key: value` pairs.", "write `evaluate: {folds: 5}`.")
    _require_known(document, place, content, _EVALUATION_KEYS)
    return _spec(document, place, EvaluateSpec, content)
