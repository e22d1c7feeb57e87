"""The result of `compare`."""

from pydantic import Field

from nlmeval.data.cohort import Characteristic, OutsideRange
from nlmeval.model.choices import Target
from nlmeval.results import columns
from nlmeval.results.files import JsonFile, Table
from nlmeval.results.records import Real, Row
from nlmeval.results.scores import BandDisagreement, Scored
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.recipe import Selection

AVERAGE = "model-average"


class RankRow(Row):
    endpoint: str
    target: Target
    rank: int
    model: str
    metric: str
    estimate: Real
    lower: Real
    upper: Real
    behind_best: Real  # the paired distance from the best, with its interval
    behind_lower: Real
    behind_upper: Real
    win_share: float
    evidence: Evidence


class Comparison(Scored):
    """Several frozen models, ranked on the same rows. `model_name` is the best single model's."""

    command = "compare"

    options: CompareSpec
    statuses: dict[str, int]
    cohort: list[Characteristic]
    applicability: dict[str, list[OutsideRange]]  # by model
    failures: dict[str, str]  # why each of these models could not be scored
    ranks: list[RankRow] = Field(validation_alias="ranking", serialization_alias="ranking")
    winner: str  # may be the average
    best_model: str
    bands: list[BandDisagreement] = Field(default=[])

    ranking = Table(RankRow.columns())
    predictions = Table(columns.PREDICTIONS)
    exposure = Table(columns.EXPOSURE)
    candidates = JsonFile(lambda content: Selection.model_validate_json(content))

    @property
    def headline(self) -> str:
        return f"best: {self.winner}"
