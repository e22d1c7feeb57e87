"""The validated model."""

import copy
import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.documents import Document, to_yaml
from nlmeval.base.errors import counted, near_miss
from nlmeval.base.files import replacing
from nlmeval.model.program import Program, build_program
from nlmeval.model.schema import FORMAT_VERSION, ModelFile


class CovariateInput(NamedTuple):
    """A covariate as the equations read it: its number or, with `text`, whether it holds that text."""

    name: str
    text: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    document: Document
    spec: ModelFile
    program: Program
    omega: Floats  # covariance of the random effects, in the order written
    argument: str | None = None  # the path or built-in name given to `load_model`; None for a model made in memory
    file: Path | None = None  # the file that was read

    @classmethod
    def from_document(cls, document: Document) -> "Model":
        version = document.content.get("provenance")
        if isinstance(version, dict) and version.get("format", FORMAT_VERSION) != FORMAT_VERSION:
            raise document.error(("provenance", "format"), "is from a later release.", "upgrade nlmeval.")
        spec = document.validate(ModelFile)
        for endpoint in spec.calibration.endpoints if spec.calibration else ():
            if endpoint not in spec.observations:
                hint = near_miss(endpoint, spec.observations)
                raise document.error(("calibration", "endpoints", endpoint), "is not an observation.", hint)
        return cls(document, spec, build_program(spec, document), _omega(spec, document))

    @classmethod
    def from_content(cls, content: dict[str, Any], source: str) -> "Model":
        return cls.from_document(Document(source, content, {}))

    def __repr__(self) -> str:
        parameters = counted(len(self.spec.parameters), "parameter")
        return f"<Model {self.name!r}: {_structure_in_words(self.spec)}, {parameters}>"

    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy of the model file's keys, which can be changed and given to `load_model`."""
        return copy.deepcopy(self.document.content)

    def to_yaml(self) -> str:
        """Return the text of a model file. The comments of the file that was read are not kept."""
        return to_yaml(self.document.content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which appears whole or not at all."""
        with replacing(Path(path)) as draft:
            draft.write_bytes(self.to_yaml().encode())

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def compartments(self) -> tuple[str, ...]:
        return self.program.compartments

    @property
    def endpoints(self) -> tuple[str, ...]:
        return tuple(self.spec.observations)

    @cached_property
    def used_names(self) -> set[str]:
        return self.program.graph.inputs(self.program.outputs)

    @cached_property
    def covariate_inputs(self) -> tuple[CovariateInput, ...]:
        """What the data must supply. A covariate that no output depends on is not needed."""
        graph = self.program.graph
        nodes = (graph.nodes[index] for index in graph.needed(self.program.outputs))
        return tuple(
            CovariateInput(node.name, node.text if node.operation == "is" else None)
            for node in nodes
            if node.name in self.spec.covariates
        )

    @cached_property
    def occasion_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(effect.per for effect in self.spec.random_effects.values() if effect.per))

    @cached_property
    def residual_names(self) -> set[str]:
        """The parameters and random effects that act on the residual SD alone."""
        return self.used_names - self.program.graph.inputs(self.program.structural)

    @cached_property
    def frozen(self) -> "Model | None":
        """The model that this one is an update of."""
        origin = self.spec.provenance
        return Model.from_content(origin.frozen, f"{self.document.source} (provenance.frozen)") if origin else None

    @cached_property
    def content_hash(self) -> str:
        """Equal for models that compute the same thing in the same way, whatever their labels and layout."""
        spec, program = self.spec, self.program
        digests: dict[int, str] = {}
        for index in program.graph.needed(program.outputs):
            node = program.graph.nodes[index]
            digests[index] = _digest([*node[:1], *node[2:], [digests[operand] for operand in node.operands]])
        names = list(spec.random_effects)
        return _digest({
            "outputs": [digests[root] for root in program.outputs],
            "parameters": {name: entry.value for name, entry in spec.parameters.items()},
            "omega": {f"{a} {b}": f"{self.omega[i, j]:.14g}" for i, a in enumerate(names) for j, b in enumerate(names)},
            "per": {name: effect.per for name, effect in spec.random_effects.items()},
            "changes": {name: entry.changes for name, entry in spec.covariates.items()},
            "endpoints": [(entry.distribution, entry.dvid, entry.cmt) for entry in spec.observations.values()],
            **spec.model_dump(include={"units", "covariate_carry", "calibration"}, exclude_none=True),
        })  # fmt: skip


def _structure_in_words(spec: ModelFile) -> str:
    structure = spec.structure
    if structure is None:
        return "explicit function"
    if structure.compartments is None:
        return counted(len(structure.odes), "differential equation")
    absorption = " with first-order absorption" if structure.absorption else ""
    return counted(structure.compartments, "compartment") + absorption


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _omega(spec: ModelFile, document: Document) -> Floats:
    names = list(spec.random_effects)
    omega = np.diag([effect.as_variance for effect in spec.random_effects.values()]).astype(np.float64)
    sd = np.sqrt(np.diag(omega))
    stated: set[frozenset[str]] = set()
    for section, entries in (("covariances", spec.covariances), ("correlations", spec.correlations)):
        for position, (first, second, value) in enumerate(entries):
            key, pair = (section, position), frozenset((first, second))
            for name in (first, second):
                if name not in names:
                    raise document.error(key, f"{name} is not a random effect.", near_miss(name, names))
            if first == second or pair in stated:
                raise document.error(key, f"{first} with {second} is already given.", "keep one.")
            if spec.random_effects[first].per != spec.random_effects[second].per:
                raise document.error(key, f"{first} and {second} differ in `per`, so they cannot be correlated.")
            stated.add(pair)
            i, j = names.index(first), names.index(second)
            omega[i, j] = omega[j, i] = value * (sd[i] * sd[j] if section == "correlations" else 1.0)
            if abs(omega[i, j]) > sd[i] * sd[j] * (1 + 1e-12):
                fault = f"{value:g} puts the correlation of {first} and {second} outside −1 to 1"
                raise document.error(key, f"{fault}: not positive definite.", "check the scale of each entry.")
    scale = np.where(sd > 0, sd, 1.0)
    if stated and np.linalg.eigvalsh(omega / np.outer(scale, scale))[0] < -1e-10:
        block = ", ".join(name for name in names if any(name in pair for pair in stated))
        section = "covariances" if spec.covariances else "correlations"
        raise document.error((section,), f"the block of {block} is not positive definite.", "check signs and scales.")
    return omega
