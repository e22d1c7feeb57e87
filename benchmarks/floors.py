"""The table of nlmeval beside its peers: a row for each task, with how many times faster it is and must be."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Side:
    seconds: float
    megabytes: float | None = None

    def cells(self):
        return [f"{self.seconds:.3g}", "" if self.megabytes is None else f"{self.megabytes:.0f}"]


@dataclass(frozen=True)
class Agreement:
    holds: bool
    detail: str


@dataclass(frozen=True)
class Row:
    task: str
    ours: Side
    floor: float
    peer: str = ""
    theirs: Side | None = None  # without it, nlmeval was timed alone
    agreement: Agreement = Agreement(True, "")
    is_aim: bool = False  # and so may be missed

    @property
    def is_slow(self):
        return bool(self.theirs) and self.theirs.seconds / self.ours.seconds < self.floor

    def cells(self):
        beside = [*self.theirs.cells(), f"{self.theirs.seconds / self.ours.seconds:.3g}"] if self.theirs else [""] * 3
        floor = f"{'aim ' * self.is_aim}{self.floor:.3g}{', missed' * self.is_slow}"
        agreement = self.agreement.detail if self.agreement.holds else f"DISAGREE: {self.agreement.detail}"
        return [self.task, *self.ours.cells(), self.peer, *beside, floor, agreement]


def print_table(rows):
    """Print each row as it comes, and say whether all agree and every floor is met."""
    print("| Task | nlmeval, s | MB | Peer | s | MB | Times faster | Floor | Agreement |")
    print("|---|--:|--:|---|--:|--:|--:|--:|---|")
    passed = True
    for row in rows:
        print(f"| {' | '.join(row.cells())} |", flush=True)
        passed &= row.agreement.holds and (row.is_aim or not row.is_slow)
    return passed
