"""Where a model's values come from: an .ext file, a listing, or else the control stream."""

from dataclasses import replace
from pathlib import Path

from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.formats.nonmem.control import ControlStream, holds_control_stream, is_listing, read_control_stream
from nlmeval.formats.nonmem.estimation import Estimation, read_estimation
from nlmeval.formats.nonmem.listed_estimates import listed_estimates
from nlmeval.formats.nonmem.listing import Counts, Listing, read_listing
from nlmeval.formats.nonmem.listing_checks import has_same_data, why_another_model, why_another_run
from nlmeval.formats.nonmem.outputs import Estimates, find_estimates, read_estimates, rounds_to
from nlmeval.formats.nonmem.parameters import Parameters, read_parameters, with_estimates

_LISTING_SUFFIXES = (".lst", ".res", ".out")  # those of PsN and Pirana, of PDx-Pop, and of many a script


@immutable
class Results:
    """A model's values, and what is known of the run that gave them."""

    parameters: Parameters
    estimation: Estimation
    estimates: Estimates | None = None  # None if the values are the initial ones
    listing: Listing | None = None
    is_this_run: bool = True  # false for the listing of another run of the same model
    read_this_file: bool = True  # false if that run's $DATA or $INPUT differ
    files: tuple[Path, ...] = ()

    @property
    def may_fit_its_data(self) -> bool:
        """Whether final estimates count as fitted to the levels that the run was given."""
        if self.listing and not self.is_this_run:
            return self.listing.is_fit
        return self.estimation.may_fit_its_data

    def why_other_data(self, data: Dataset, is_proven: bool) -> str | None:
        """Say what shows that these are not the data that the listing's run read, if anything does.

        A file of another name is the same, if the listing's estimates reproduce the run's table on it.
        """
        if self.listing is None:
            return None
        if not self.read_this_file and not is_proven:
            return f"the run in {self.listing.path.name} read another file, or other items"
        theirs = self.listing.counts
        ours = Counts(int(data.is_level.sum()), data.n_subjects)
        if theirs and theirs != ours:
            return (
                f"{self.listing.path.name} counts {theirs.observations:,} observations in {theirs.subjects:,} "
                f"subjects, and the data have {ours.observations:,} in {ours.subjects:,}"
            )
        return None


def read_results(stream: ControlStream, ext: Path | None, listing: Path | None) -> Results:
    """Take the values from the file that is given, or else from the best one that lies beside the control stream."""
    if ext and listing:
        both = f"{spelling.option('ext')} and {spelling.option('listing')}"
        raise InputError(f"{both} both give the estimates.", "keep the .ext file, which has more digits.")
    initial = Results(read_parameters(stream), read_estimation(stream))
    if ext:
        return _from_ext(ext, stream, initial) or _refuse_unfinished(ext, ".ext file")
    beside = find_estimates(initial.estimation)
    if listing or is_listing(stream.path):
        return _from_given_listing(listing or stream.path, beside, stream, initial)

    listed, why_not = _from_listing_beside(stream, initial)
    if beside and (from_ext := _from_ext(beside, stream, initial)):
        return from_ext
    if listed:
        for sentence in _notes_on(listed):
            stream.note(sentence)
        return listed
    initial.estimation.require_values_in_the_stream()
    reasons = [f"{beside} holds no final estimates" if beside else "No .ext file was found", why_not]
    stream.note(
        f"{' and '.join(filter(None, reasons))}, so the model has the control stream's INITIAL values. "
        f"Give the results with {spelling.option('ext')} or {spelling.option('listing')}."
    )
    return replace(initial, files=(beside,) if beside else ())


def _refuse_unfinished(path: Path, kind: str) -> Results:
    raise InputError(f"{path}: holds no final estimates.", f"give the {kind} of a run that finished.")


def _from_ext(path: Path, stream: ControlStream, initial: Results) -> Results | None:
    estimates = read_estimates(path)
    if estimates is None:
        return None
    hint = f"give this run's own .ext file with {spelling.option('ext')}, or move this one away "
    hint += "to import the initial values."
    parameters = with_estimates(initial.parameters, estimates, stream, hint)
    return replace(initial, parameters=parameters, estimates=estimates, files=(path,))


def _from_listing(path: Path, stream: ControlStream, initial: Results) -> tuple[Results, str | None]:
    """Return a listing's results, and why it is not this very run's. Raise InputError if it is another model's."""
    listing = read_listing(path)
    if not listing.estimates:
        _refuse_unfinished(path, "listing")
    listed = read_control_stream(path) if holds_control_stream(path) else None
    hint = "give this model's own listing, whole"
    hint += ", or import this one in the control stream's place." if listed else "."
    estimates = listed_estimates(listing, initial.parameters, stream)
    parameters = with_estimates(initial.parameters, estimates, stream, hint)
    if fault := why_another_model(listing, listed, stream, parameters):
        raise InputError(f"{path}: is not a listing of the model in {stream.path}: {fault}.", hint)
    why_not = why_another_run(listing, listed, stream)
    results = Results(
        parameters=parameters,
        estimation=replace(read_estimation(listed), stream=stream) if listed and why_not else initial.estimation,
        estimates=estimates,
        listing=listing,
        is_this_run=why_not is None,
        read_this_file=listed is None or has_same_data(listed, stream),
        files=(path,),
    )
    return results, why_not


def _from_given_listing(path: Path, ext: Path | None, stream: ControlStream, initial: Results) -> Results:
    """Take a listing's results, to the digits of an .ext file that agrees with it."""
    results, _ = _from_listing(path, stream, initial)
    assert results.listing is not None
    precise = read_estimates(ext) if ext else None
    printed = results.listing.estimates.items()
    if precise and all(key in precise.values and rounds_to(precise.values[key], value) for key, value in printed):
        stream.note(f"{precise.path.name} holds the listing's estimates to more digits, and was used.")
        parameters = with_estimates(initial.parameters, precise, stream, "")
        results = replace(results, parameters=parameters, estimates=precise, files=(path, precise.path))
    for sentence in _notes_on(results):
        stream.note(sentence)
    return results


def _from_listing_beside(stream: ControlStream, initial: Results) -> tuple[Results | None, str | None]:
    """Return the results in a listing that has the control stream's name and is of this run, or else why not."""
    reasons = []
    for path in (stream.path.with_suffix(suffix) for suffix in _LISTING_SUFFIXES):
        if not path.is_file() or not is_listing(path):
            continue
        try:
            results, why_not = _from_listing(path, stream, initial)
        except InputError as error:
            reasons.append(f"a listing could not be used ({error.message.removesuffix('.')})")
            continue
        if why_not is None:
            return results, None
        reasons.append(f"{path.name} may be another run's ({why_not})")
    return None, next(iter(reasons), None)


def _notes_on(results: Results) -> list[str]:
    """Return what a user should know about values that come from a listing."""
    listing = results.listing
    assert listing is not None
    assert results.estimates is not None
    name = listing.path.name
    notes = []
    if listing.trouble:
        notes.append(f"The search did not end well: {name} says {listing.trouble}. Its last values were imported.")
    if not holds_control_stream(listing.path):
        notes.append(
            f"{name} holds no control stream. Its parameters fit this one, but the code could not be compared."
        )
    if results.estimates.rounding:
        notes.append(
            f"{name} prints estimates to three digits, or five in an iteration, so predictions and the objective "
            "differ a little from the run's. The run's .ext file has six."
        )
    if not listing.is_fit:
        notes.append(f"The run in {name} estimated nothing from real levels, so its values may not be the published.")
    return notes
