"""How the run got its values: $ESTIMATION, and the records that supply or qualify estimates."""

import re
from dataclasses import replace

from nlmeval.base import spelling
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import ControlStream, line_breaks
from nlmeval.formats.nonmem.options import Option, OptionList, options_in
from nlmeval.formats.nonmem.records import full_name

# The values of METHOD, and what notes call them.
METHODS = {
    "ZERO": "FO",
    "CONDITIONAL": "FOCE",
    "HYBRID": "HYBRID (FO for some ETAs)",
    "ITS": "ITS (iterative two-stage)",
    "IMP": "IMP (importance sampling)",
    "IMPMAP": "IMPMAP (importance sampling)",
    "SAEM": "SAEM",
    "BAYES": "BAYES",
    "DIRECT": "DIRECT (direct sampling)",
    "NUTS": "NUTS",
    "CHAIN": "CHAIN",
}
_NUMBERED_METHODS = {"0": "ZERO", "1": "CONDITIONAL"}
_CLASSICAL = ("ZERO", "CONDITIONAL", "HYBRID")  # MAXEVALS limits these, and NITER the others
# Options that change the objective, but not the model.
_OTHER_OBJECTIVES = ("CENTERING", "FO", "STIELTJES", "LNTWOPI", "OLNTWOPI")
# Each option that undoes another.
_OPPOSITES = {f"NO{name}": name for name in ("INTERACTION", "LAPLACIAN", "CENTERING", "FO")}
_LIKELIHOOD = "makes Y a likelihood, and not a level with a normal error"
# These steer the search, say what is printed, or describe the prior.
_HARMLESS = """
    ABORT NOABORT NOHABORT ATOL AUTO BAYES_PHI_STORE BOOTDATA CALPHA CINTERVAL CITER CNSAMP CLOCKSEED CONSTRAIN CTYPE
    DELIM DERCONT DF DFS ETABARCHECK NOETABARCHECK ETASAMPLES ETASTYPE FAST FORMAT FPARAFILE GRD GRDQ GRID IACCEPT
    IACCEPTL IKAPPA ISAMPEND ISAMPLE ISAMPLE_M1 ISAMPLE_M1A ISAMPLE_M1B ISAMPLE_M2 ISAMPLE_M3 ISCALE_MAX ISCALE_MIN
    KAPPA KNUTHSUMOFF LEVCENTER LEVWT MADAPT MAPCOV MAPINTER MAPITER MAPITERS MASSRESET MCETA MSFO MUM NOCOV NOLABEL
    NONINFETA NOSUB NOTITLE NUMDER NUMERICAL NONUMERICAL NUTS_BASE NUTS_DELTA NUTS_EPARAM NUTS_GAMMA NUTS_INIT NUTS_MASS
    NUTS_MAXDEPTH NUTS_OPARAM NUTS_REG NUTS_SPARAM NUTS_STEPINTER NUTS_STEPITER NUTS_TERM NUTS_TEST NUTS_TRANSFORM
    OACCEPT OLKJDF OMEGABOUNDTEST NOOMEGABOUNDTEST OBOUNDTEST NOOBOUNDTEST OBT NOOBT OPTMAP ORDER OSAMPLE_M1 OSAMPLE_M2
    OVARF PACCEPT PARAFILE PARAFPRINT PHITYPE POSTHOC NOPOSTHOC PREDICTION PRINT PRIORC PSAMPLE_M1 PSAMPLE_M2
    PSAMPLE_M3 PSCALE_MAX PSCALE_MIN RANMETHOD REPEAT NOREPEAT REPEAT1 NOREPEAT1 REPEAT2 NOREPEAT2 SADDLE_HESS
    SADDLE_RESET SEED SELECT SIGDIGITS NSIGDIGITS SIGL SIGLO SIGMABOUNDTEST NOSIGMABOUNDTEST SBOUNDTEST NOSBOUNDTEST SBT
    NOSBT SLKJDF SLOW NOSLOW SORT NOSORT STDOBJ SVARF TBLN THETABOUNDTEST NOTHETABOUNDTEST TBOUNDTEST NOTBOUNDTEST TBT
    NOTBT THIN TPU TTDF FNLETA BIONLY
"""
ESTIMATION_OPTIONS = OptionList(
    translated=(
        *("METHOD", "MAXEVALS", "INTERACTION", "LAPLACIAN", "ETADER", "EONLY", "NITER", "NBURN", "NOPRIOR"),
        *("OMITTED", "FILE", *_OTHER_OBJECTIVES, *_OPPOSITES, *METHODS),
    ),
    harmless=tuple(_HARMLESS.split()),
    refused={"LIKELIHOOD": _LIKELIHOOD, "-2LOGLIKELIHOOD": _LIKELIHOOD},
    aliases={
        "-2LLIKELIHOOD": "-2LOGLIKELIHOOD",
        "LAPLACEAN": "LAPLACIAN",
        "MAXEVALUATIONS": "MAXEVALS",
        "NSAMPLE": "NITER",
    },
)
MSFI_OPTIONS = OptionList(
    harmless=("RESCALE", "NORESCALE", "NPOPETAS", "POPETAS", "MSFTEST", "NOMSFTEST", "VERSION", "NEW"),
    refused={"ONLYREAD": "makes the first problem the prior of a later one, which is not imported"},
)
_FILE_NAME = re.compile(r"""\s*(?:"[^"]*"|'[^']*'|[^\s,]+)""")
_SECOND_DERIVATIVES = "3"  # the value of ETADER that turns FOCE into Laplace


@immutable
class Step:
    """One $ESTIMATION record, with the options that carry over from the records before it."""

    line: int
    method: str  # a key of METHODS
    options: dict[str, str]

    def is_zero(self, name: str) -> bool:
        """Say whether an option is stated as zero."""
        value = self.options.get(name, "")
        return bool(value) and not value.strip("0.")

    @property
    def estimates(self) -> bool:
        """Whether the step may have moved the parameters, rather than only evaluating the objective."""
        if self.method in _CLASSICAL:
            return not self.is_zero("MAXEVALS")
        has_no_iterations = self.is_zero("NITER") and (self.is_zero("NBURN") or "NBURN" not in self.options)
        return self.method != "CHAIN" and not has_no_iterations and self.options.get("EONLY") != "1"

    @property
    def is_laplacian(self) -> bool:
        """Whether the objective has second derivatives in the ETAs."""
        return "LAPLACIAN" in self.options or self.options.get("ETADER") == _SECOND_DERIVATIVES

    @property
    def name(self) -> str:
        """The method in words, such as `FOCE with interaction`."""
        if self.method != "CONDITIONAL":
            return METHODS[self.method]
        interaction = "with" if "INTERACTION" in self.options else "without"
        return f"{'Laplace' if self.is_laplacian else 'FOCE'} {interaction} interaction"


@immutable
class Estimation:
    """The estimation steps of the imported problem."""

    stream: ControlStream
    steps: tuple[Step, ...]

    @property
    def is_fitted(self) -> bool:
        """Whether any step estimates the parameters."""
        return any(step.estimates for step in self.steps)

    @property
    def may_fit_its_data(self) -> bool:
        """Whether final estimates count as fitted to the levels in the run's data file. Without any step, they do."""
        if self.stream.all("SIMULATION") and not resamples(self.stream):
            return False
        return self.is_fitted or not self.steps

    @property
    def last(self) -> Step | None:
        """The last step that has an objective, if there is one."""
        return next((step for step in reversed(self.steps) if step.method != "CHAIN"), None)

    @property
    def file(self) -> str | None:
        """The file to which the last step writes its estimates, if it names one."""
        return self.last.options.get("FILE") if self.last else None

    def require_values_in_the_stream(self) -> None:
        """Refuse a run without final estimates whose initial values come from another file."""
        hint = f"give the run's estimates with {spelling.option('ext')} or {spelling.option('listing')}."
        fault = "replaces the control stream's values, and no final estimates were found"
        for record in (*self.stream.all("CHAIN"), *self.stream.all("MSFI")):
            raise record.refusal(f"${record.name} {fault}", hint)
        for record in self.stream.all("ESTIMATION"):
            if any(step.line == record.line and step.method == "CHAIN" for step in self.steps):
                raise record.refusal(f"METHOD=CHAIN {fault}", hint)

    def note_other_objective(self, has_censoring: bool, sd_is_random: bool, has_prior_routine: bool) -> None:
        """Say why NONMEM's objective is not nlmeval's `ofv`, if it is not.

        Ours is FOCE with interaction, or Laplace with interaction if the model censors levels. Interaction matters only
        where the residual SD depends on random effects.
        """
        step = self.last
        if step is None:
            return
        lacks_interaction = sd_is_random and "INTERACTION" not in step.options
        reasons = [name for name in _OTHER_OBJECTIVES if name in step.options]
        if step.method != "CONDITIONAL" or step.is_laplacian != has_censoring or lacks_interaction:
            reasons.insert(0, step.name)
        if (self.stream.all("PRIOR") or has_prior_routine) and step.options.get("NOPRIOR") != "1":
            reasons.append("a prior ($PRIOR), which a refit does not use")
        if reasons:
            ours = "Laplace" if has_censoring else "FOCE"
            self.stream.note(
                f"The run's $ESTIMATION on line {step.line} used {' and '.join(reasons)}. Its objective will not match "
                f"nlmeval's `ofv`, which is that of {ours} with interaction. PRED does not depend on the method."
            )


def resamples(stream: ControlStream) -> bool:
    """Say whether $SIMULATION draws whole subjects from the data, and so leaves their levels as they are."""
    options = (option for record in stream.all("SIMULATION") for option in options_in(record))
    return any(full_name(option.name, ["BOOTSTRAP"]) for option in options)


def read_estimation(stream: ControlStream) -> Estimation:
    """Read the estimation steps, and note the other records that bear on what the estimates mean."""
    for record in stream.all("MSFI"):
        MSFI_OPTIONS.read(replace(record, text=_FILE_NAME.sub(line_breaks, record.code, count=1)))
    estimation = Estimation(stream, tuple(_steps(stream)))
    for record in stream.all("NONPARAMETRIC"):
        stream.note(
            f"The distribution that $NONPARAMETRIC on line {record.line} estimates was not imported. The model has "
            "the run's parametric estimates, and normal random effects."
        )
    if estimation.is_fitted and not resamples(stream):
        for record in stream.all("SIMULATION"):
            stream.note(
                f"$SIMULATION on line {record.line} replaces the levels before they are fitted, so the run's estimates "
                "are not those of its data file. With several subproblems, they are the last one's."
            )
    return estimation


def _steps(stream: ControlStream) -> list[Step]:
    steps = []
    method = "ZERO"  # NONMEM's default
    carried: dict[str, str] = {}
    for record in stream.all("ESTIMATION"):
        options = dict(carried)
        for option in ESTIMATION_OPTIONS.read(record):
            if option.name == "METHOD" and option.value:
                method = _method(option)
            elif option.name in METHODS and not option.value:  # ZERO with a value lists ETAs
                method = option.name
            options.pop(_OPPOSITES.get(option.name, ""), None)
            options[option.name] = option.value
        if "OMITTED" in options:
            continue
        if method == "ZERO" and "LAPLACIAN" in options:
            method = "CONDITIONAL"
        steps.append(Step(record.line, method, options))
        if method != "CHAIN":  # its options, FILE among them, mean other things
            carried = options
    return steps


def _method(option: Option) -> str:
    word = option.value.upper()
    method = _NUMBERED_METHODS.get(word) or full_name(word, METHODS)
    if method is None:
        raise option.refusal(f"is {option.value}, which is not a method that nlmeval knows", "check its spelling.")
    return method
