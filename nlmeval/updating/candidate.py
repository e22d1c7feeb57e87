"""A model that is set beside others on one dataset."""

from typing import NamedTuple

from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model


class Candidate(NamedTuple):
    """A model, with the data as it reads them. Every candidate's data hold the same subjects and levels."""

    model: Model
    data: Dataset
