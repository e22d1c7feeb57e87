"""What a figure is about, and the headings and labels that follow from it."""

from dataclasses import replace
from typing import Generic, Self

import polars as pl
from matplotlib.figure import Figure

from nlmeval.base.immutable import immutable
from nlmeval.report import wording
from nlmeval.report.blocks import Plate
from nlmeval.report.evidence import LOOKS, Look
from nlmeval.report.figures.layout import make_room_for_ticks
from nlmeval.report.figures.style import GUIDE, shortened, with_unit
from nlmeval.report.steps import ScoredStep, ScoredT
from nlmeval.results.base import Analysis
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.frozen import FrozenScore
from nlmeval.results.scores import FIRST_LEVELS, FIRST_OF_POPULATION, FORECASTS

_LONGEST_NAME = 50  # characters of a model's name, which leaves room in a heading for the counts


@immutable
class Topic(Generic[ScoredT]):
    """One endpoint of one step, and perhaps only one of the step's models."""

    step: ScoredStep[ScoredT]
    endpoint: str
    model: str = ""

    @property
    def sides(self) -> list[Self]:
        """A topic for each model that a figure shows: of an evaluation, the frozen and the updated one."""
        if not isinstance(self.result, Evaluation):
            return [self]
        return [replace(self, model=model) for model in ("frozen", "updated")]

    @property
    def where(self) -> dict[str, str]:
        """The filter for the topic's rows."""
        return {"endpoint": self.endpoint} | ({"model": self.model} if self.model else {})

    def look(self, target: str) -> Look:
        """Find the evidence of a target's predictions. A frozen model with the same as its update is drawn in grey."""
        looks = [self.step.look(target=target, **side.where) for side in self.sides]
        if self.model == "updated":
            return looks[1]
        return looks[0]._replace(colour=GUIDE) if looks[1:] == looks[:1] else looks[0]

    @property
    def population_look(self) -> Look:
        """The evidence of the model's diagnostics."""
        if not isinstance(self.result, Evaluation):
            return self.step.population_look
        return LOOKS[self.result.earned.get(self.model, self.result.evidence)]

    def key(self, target: str) -> str:
        """Name a target's evidence in a legend, with the model if the words do not name it."""
        words = self.look(target).words
        return words if words.lower().startswith(self.model) else f"{self.model.capitalize()}: {words}"

    def titled(self, title: str) -> str:
        """Put the model before a panel's title, if there are several."""
        if not self.model:
            return title
        return (
            f"{self.model.capitalize()}: {title[0].lower()}{title[1:]}" if title else f"{self.model.capitalize()} model"
        )

    @property
    def result(self) -> ScoredT:
        """The step's result."""
        return self.step.result

    def rows_of(self, table: pl.DataFrame, **where: str | int) -> pl.DataFrame:
        """Keep the topic's rows of a table, and among them those whose columns have these values."""
        return table.filter(**self.where, **where)

    @property
    def suffix(self) -> str:
        """The endpoint's name, to follow a title, if the step has several."""
        return f", {self.endpoint}" if len(self.step.endpoints) > 1 else ""

    @property
    def heading(self) -> str:
        """A figure's heading. The step's counts cover every endpoint, so they are left out if it has several."""
        if self.suffix:
            return shortened(self.result.model_name, _LONGEST_NAME) + shortened(self.suffix, 30)
        return step_heading(self.result)

    def concentration_label(self, name: str) -> str:
        """Label an axis in the unit of the endpoint's levels."""
        return with_unit(name, self.step.unit(self.endpoint))

    def time_label(self, name: str = "Time") -> str:
        """Label an axis in the model's unit of time."""
        return with_unit(name, self.result.units.time)

    def plate(self, name: str, title: str, caption: str, figure: Figure) -> Plate:
        """Finish a figure, and name it after the step and the endpoint's position."""
        make_room_for_ticks(figure)
        name = f"{self.step.number:03}-{name}"
        if self.suffix:
            name += f"-endpoint-{self.step.endpoints.index(self.endpoint) + 1}"
        return Plate(name, title + self.suffix, caption, figure)


Diagnosed = Topic[FrozenScore | Evaluation]


def topics(step: ScoredStep[ScoredT]) -> list[Topic[ScoredT]]:
    """List a topic for each endpoint of a step."""
    return [Topic(step, endpoint) for endpoint in step.shown_endpoints]


def levels_of(predictions: pl.DataFrame, stratum: str) -> pl.DataFrame:
    """Keep the levels of one part, among one endpoint's and target's predictions."""
    in_part = {
        FIRST_LEVELS: pl.col("n_used") == 0,
        FORECASTS: pl.col("n_used") > 0,
        FIRST_OF_POPULATION: pl.col("id").is_first_distinct(),
    }
    return predictions.drop_nulls("observed").filter(in_part.get(stratum, pl.lit(True)))


def each_level_once(predictions: pl.DataFrame) -> pl.DataFrame:
    """Keep the first repeat of any folds."""
    return predictions.filter(repeat=1) if "repeat" in predictions else predictions


def step_heading(result: Analysis) -> str:
    """Head a figure that is about all of a step's endpoints."""
    return f"{shortened(result.model_name, _LONGEST_NAME)}: {wording.cohort(result)}"


def page_name(name: str, page: int) -> str:
    """Name one of the figures over which many panels are spread, counting from 1."""
    return name if page == 1 else f"{name}-{page}"
