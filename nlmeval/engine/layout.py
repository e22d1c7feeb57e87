"""What the engine's kernels read and write."""

from nlmeval.base.arrays import Floats, Ints
from nlmeval.engine.native.frames import Frame, LaneArray, Routine

# NONMEM's codes for EVID and RATE. Importing them from the data package would make the compiler load polars.
DOSE = 1
RESET = 3
RESET_AND_DOSE = 4
MODELLED_RATE = -1.0
MODELLED_DURATION = -2.0
EXPOSURE = -1  # an EVID of our own: the record's "mean" is the area under the prediction within the window

INVALID_PARAMETER, INVALID_DOSING, SOLVER_GAVE_UP, NO_STEADY_STATE, NOT_PERIODIC = range(1, 6)

# A train is one dose record with the doses that it implies: dose k starts at START + k INTERVAL.
START, INTERVAL, COUNT, STARTED, ENDED, BOLUS, RATE, DURATION, SLACK, COMPARTMENT = range(10)
TRAIN_SIZE = 10

ODE_SCRATCH_VECTORS = 18


class Records(Frame):
    """The columns of a `Dataset`."""

    time: Floats
    evid: Ints
    amount: Floats
    rate: Floats
    duration: Floats
    interval: Floats
    additional: Ints
    steady_state: Ints
    compartment: Ints
    endpoint: Ints
    outcome: Floats  # on the scale of its error: the logarithm for a lognormal endpoint
    censored: Ints
    covariates: Floats
    slots: Ints  # for each record and random effect, which coordinate of a draw it reads
    stretch: Ints  # equal for neighbours with the same covariates and slots
    window_start: float
    window_end: float
    window_endpoint: int


class Equations(Frame):
    """A compiled model. Each routine takes (values, amounts, results).

    `values` holds t, the parameters, the covariates and the random effects, then what `setup` derives from them.
    """

    setup: Routine
    initial: Routine
    kinetics: Routine  # a closed form's parameters, or the derivatives
    switches: Routine
    dosing: Routine
    observe: Routine
    advance: Routine  # the propagator, which takes the solver
    n_parameters: int
    n_covariates: int
    n_effects: int
    n_compartments: int
    has_depot: int
    kinetics_use_time: int
    has_switches: int
    carry_next: int
    measured: Ints
    lognormal: Ints
    feeding: Ints  # for each compartment


class Solver(Frame):
    """One thread's state while it follows a block of draws through one subject's records."""

    records: Records
    model: Equations
    solve: Routine
    tolerance: float
    # The question
    first: int
    last: int
    cutoff: int  # measured covariates stop at this record
    parameters: Floats  # the parameters, then the Cholesky factor of the random effects' covariance
    draws: LaneArray  # standard normal coordinates
    # The answer, by record from `first`
    mean: LaneArray  # on a dose record, its lag
    sd: LaneArray
    tied: Ints  # whether an implied or lagged bolus falls on the record's time
    failure: int
    failed_record: int
    # The state
    record: int
    stretch: int
    stale: int  # whether the propagator must read its parameters again
    values: LaneArray
    results: LaneArray
    amounts: LaneArray
    inflow: LaneArray
    clock: LaneArray  # now, and the span to advance by
    broken: LaneArray  # NaN in lanes that have failed, else 0
    area: LaneArray
    trains: LaneArray
    first_train: int
    n_trains: int
    step: float
    stiff: int
    is_ode: int
    peak: LaneArray
    scratch: LaneArray
    steady_scratch: LaneArray


class JobList(Frame):
    """The columns of `Jobs`, and the parameter sets."""

    n_jobs: int
    first: Ints
    last: Ints
    cutoff: Ints
    dimensions: Ints
    used_starts: Ints
    used: Ints
    wanted_starts: Ints
    wanted: Ints
    parameters: Floats


class Batch(Frame):
    solver: Solver
    jobs: JobList
    n_blocks: int
    draws_per_job: int  # in lane vectors; 0 when all jobs share the draws
    draws: LaneArray  # [job, dimension, block]
    mean: LaneArray  # [wanted record, block]
    sd: LaneArray
    deviance: LaneArray  # [job, block]
    tied: Ints
    failure: Ints
    failed_record: Ints
