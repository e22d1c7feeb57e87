"""The labels that say what a score may claim."""

from typing import Literal

Evidence = Literal[
    "frozen_external", "post_update_fit", "held_out", "held_out_reused", "cross_validated", "selected", "individual_fit"
]

EVIDENCE: dict[Evidence, str] = {
    "frozen_external": "the model as published; these outcomes never informed it",
    "post_update_fit": "scored on the subjects that the update was estimated from; a fit, not a validation",
    "held_out": "scored on subjects that nothing in the study had scored before the update was made",
    "held_out_reused": "scored on subjects outside the update, but whose outcomes had been seen and may have guided it",
    "cross_validated": "the whole update repeated inside subject-level folds",
    "selected": "the winner of a comparison, scored on the subjects that chose it; optimistic",
    "individual_fit": "each level informed its own prediction; a fit, not a forecast",
}
