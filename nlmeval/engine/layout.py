"""What the engine's kernels read and write."""

from nlmeval.base.arrays import Floats, Ints
from nlmeval.engine.native.frames import Frame, LaneArray, Routine

# NONMEM's codes for EVID, RATE and SS. Importing them from the data package would make the compiler load polars.
DOSE = 1
RESET = 3
RESET_AND_DOSE = 4
MODELLED_RATE = -1.0
MODELLED_DURATION = -2.0
ADDED_STEADY_STATE = 2
STEADY_STATE_FROM_HERE = 3
EXPOSURE = -1  # an EVID of our own: the record's "mean" is the area under the prediction within the window

# Why a solve failed; 0 means that it did not.
INVALID_PARAMETER = 1
INVALID_DOSING = 2
SOLVER_GAVE_UP = 3
NO_STEADY_STATE = 4
NOT_PERIODIC = 5
DRIVEN_BY_ACCUMULATION = 6  # at steady state, the system reads a compartment that only accumulates
INFINITE_RATE = 7
CHATTERING = 8
UNDECIDED_SWITCH = 9
TOO_MANY_INFUSIONS = 10
INTERRUPTED = 11
FIRST_PARTIAL_REASON = 12  # from here on, a reason affects some predictions and leaves the rest of the solve sound
UNBOUNDED = 12  # the amounts outgrow every steady state, and a prediction that follows them is +inf rather than NaN
READS_ACCUMULATION = 13  # after a steady state, a prediction reads a compartment that only accumulates

# Times are one if they differ by less than the first of these, plus the second times their size.
TIME_RESOLUTION = 1e-9  # far below any recorded difference in time
RELATIVE_TIME_RESOLUTION = 1e-13  # a few hundred rounding errors, for times counted from long ago

# A train is one dose record with the doses that it implies. These are the places of its fields.
START = 0  # dose k starts at START + k INTERVAL
INTERVAL = 1
COUNT = 2  # how many doses there are in all
STARTED = 3  # how many have started
ENDED = 4  # how many have ended
BOLUS = 5  # the amount of a bolus, or 0 for an infusion
RATE = 6
DURATION = 7
SLACK = 8  # 1 if a dose precedes a record at the same time, and −1 if it follows it
COMPARTMENT = 9
RECORD = 10
BEGAN = 11  # when the latest dose really started
NOTED = 12  # how many `Solver.history` has taken in
DUE = 13  # when the first dose is given, before any lag
WAITING = 14  # how many of the record's additional doses are still to get trains of their own; see `kernels.repeats`
TRAIN_SIZE = 15

# Whose rule computes each additional dose anew; 0 means that they are all alike.
RXODE2_REPEATS = 1
RXODE2_NOCB_REPEATS = 2
MRGSOLVE_REPEATS = 3

# Places in `Solver.history`.
GIVEN_AMOUNT = 0  # of the record whose dosing expressions are being computed
FIRST_HISTORY = 1  # one for each compartment, and then one for all of them together
# Places in each history.
LAST_AMOUNT = 0  # as recorded, or 0 before the first dose
ARRIVAL = 1
ORIGIN = 2  # the arrival by the `t` that the kinetics read, which need not be the true time
N_DOSES = 3  # how many have arrived
HISTORY_SIZE = 4

# Places in `Solver.values`.
TIME = 0
FIRST_PARAMETER = 1

# Places of a calibration's numbers, which follow the model's own in `Solver.parameters`.
DISPERSION = 0
FIRST_ENDPOINT = 1
# Places among each endpoint's numbers.
OFFSET = 0
SLOPE = 1
REFERENCE = 2
ENDPOINT_SIZE = 3

# Places in `Solver.clock`.
NOW = 0
SPAN = 1  # how far to advance
PACE = 2  # the span as a share of the longest lane's
BEGINNING = 3  # the `t` that ODEs read as the span begins
TIME_PACE = 4  # the pace of that `t`
CLOCK_SIZE = 5

# The kinds of step in a `Schedule`.
MOVE = 0  # for a span of `size`, while the compartment `target` is infused at `rate`
MEASURE = 1  # the same, at least partly within the exposure window
GIVE = 2  # a bolus of `size`, from the record `target`
OBSERVE = 3  # this and the rest have a record for their `target`
TAKE_INPUTS = 4
RESTART = 5
SET_ASIDE = 6  # a steady state's interval starts
SUM_INTERVALS = 7  # it ends, and its length is `size`
READ_AREA = 8

# Which `t` ODEs read while a steady state is sought.
AS_RECORDED = 0
SINCE_DOSE = 1
AT_ZERO = 2

# Places in `Solver.box`, each of a lower bound that the upper one follows.
TIME_BOUND = 0
FIRST_AMOUNT_BOUND = 2

# What the model's `slope_bounds` routine gives for each compartment.
VARIATION = 0  # the width of the derivative's bounds
DOUBT = 1  # how much of the derivative a step's samples could miss
SLOPE_BOUNDS_SIZE = 2

# Places in `Linear.rates`. The sources, one for each input, are followed by the rates of the `Pattern`.
SPEED = 0  # a bound on the fastest rate
FASTEST_LOSS = 1  # of any compartment; NaN if a flow within a group is negative
FIRST_SOURCE = 2

# Places in `Linear.constants`.
SERVES = 0  # 1 if the formula holds for these rates, and otherwise 0
FIRST_CONSTANT = 1

# Places in `Linear.drive`.
CONTROL = 0  # a span, or the lanes to act on
FIRST_INFLOW = 1
# The same, for the series of a transit input: τ, μτ, (μ − k) τ, n + 1, the terms so far, b's weight in the last of
# them, and then b and the sums.
SINCE, SHIFT, EXCESS, SHAPE, TAKEN, WEIGHT, FIRST_FEED = range(7)

# Places for each of `Linear.transits`: see `model.transit.GammaShape`. Each moving compartment has a share.
LOG_SIZE = 0
POWER = 1
DECAY = 2
FIRST_SHARE = 3

MOST_TERMS = 1_000  # of an exponential's formula: enough for the longest chain, and quick to compile
SHORT_STEP = 0.25  # times the fastest rate: about here, a shorter series saves what one more squaring costs
MOST_POWERS = 180  # doublings of that step: from the fastest rate that is allowed to any span of time
TRANSIT_TERMS = 8  # between two tests of convergence
MOST_TRANSIT_TERMS = 4_000  # several times as many as are ever asked for
PANEL_NODES = 10  # interpolation at so many Gauss nodes is good to 1e-9 of a transit input's peak
EXTRAPOLATIONS = 8  # the implicit ODE method's order: that of the explicit one, so one step-size rule serves both

# The first vectors of amounts in the ODE solver's scratch space, which the model's `stages` routine reads and writes.
START_SLOPE = 0
INFLOW = 1
GAIN = 2  # a factor on the slope: 0 for a compartment that is held still
STEP_LENGTH = 3  # this and the next use their first element alone
STEP_ELAPSED = 4  # how far the equations' `t` moves on
TRIAL = 5  # the amounts at the end of the step that is being tried
END_SLOPE = 6
STAGE_POINT = 7  # the amounts at the last stage before that, which has the same time
STAGE_SLOPE = 8
FINE_ERROR = 9  # per unit of time, by the embedded methods of orders 5 and 3
COARSE_ERROR = 10

# How many vectors of amounts the kernels keep in their scratch spaces, before their matrices.
ODE_SCRATCH_VECTORS = 30
STEADY_SCRATCH_VECTORS = 9


class Records(Frame):
    """The columns of a `Dataset`. Further shares of divided doses follow its records, in the columns of doses."""

    time: Floats
    evid: Ints
    amount: Floats
    rate: Floats
    duration: Floats
    interval: Floats
    additional: Ints
    steady_state: Ints
    compartment: Ints
    next_share: Ints  # the row of the same dose's share for another compartment, or 0
    switch: Ints
    endpoint: Ints
    outcome: Floats  # on the scale of its error: the logarithm for a lognormal endpoint
    censoring: Ints  # 1 below a limit, −1 above one, and otherwise 0
    covariates: Floats
    slots: Ints  # for each record and random effect, which coordinate of a draw it reads
    stretch: Ints  # numbers the runs of records that have the same covariates and slots
    occasion: Ints  # and those that have the same slots
    window_start: float
    window_end: float
    window_endpoint: int


class Equations(Frame):
    """A compiled model. Each routine takes (values, amounts, results).

    `values` holds t, the parameters, the covariates, the random effects and `Solver.history`, then what the first two
    routines derive from them.
    """

    take_effects: Routine  # all that follows from the parameters and the random effects alone
    setup: Routine
    initial: Routine
    kinetics: Routine  # a closed form's parameters, or the derivatives
    stages: Routine  # an explicit step of the ODE solver, with its scratch space for the results
    slope_scales: Routine  # the size of each derivative before cancellation
    switches: Routine  # 1 if a switch in time may turn; this and the next take a `Solver.box` for the amounts
    slope_bounds: Routine
    dosing: Routine  # each compartment's lag, bioavailability, duration and rate
    observe: Routine  # each endpoint's prediction and SD
    # For a linear system. The first and the last take `Solver.on` for the amounts.
    linear_rates: Routine
    scales: Routine  # see `model.standard_form`
    transits: Routine
    advance: Routine  # the kernel that advances the amounts; unlike those above, it takes the solver
    settle: Routine  # the kernel that finds the steady state of ODEs, which also takes the solver
    # The kernels of `history`, or 0 where they are not needed
    note_doses: Routine
    forget_doses: Routine
    hold_times: Routine
    run_through: Routine  # the kernel of `repeats`, or 0
    move_through_window: Routine  # the kernel of `areas`, or 0 without a window
    n_histories: int
    n_parameters: int
    first_loading: int  # where the Cholesky factor starts in `Solver.parameters`
    n_covariates: int
    n_effects: int
    n_compartments: int
    n_moving: int  # the first so many are those of the closed form or the linear system
    has_depot: int
    kinetics_use_time: int  # also through `time_since_dose`
    kinetics_use_clock: int  # whether they read `t` itself
    kinetics_use_doses: int
    counts_doses: int  # whether anything reads `dose_count`
    has_bounds: int  # whether `slope_bounds` is needed
    area_panels: int
    is_affine: int  # whether a closed form's prediction for the mean amounts of a span is its mean prediction
    has_time_switches: int
    has_amount_switches: int
    recurs: int  # whether the ODEs may have a rhythm in time
    nonmem_rules: int
    revises_doses: int  # whether, under those rules, a dose can change after its record
    repeats_by: int
    most_shares: int  # of one dose
    carry_next: int  # whether a record's covariates already hold on the way to it
    measured: Ints  # for each covariate, whether a forecast must not see its later values
    known_early: Ints  # for each, 1 if it reads earlier records alone, so that a forecast knows its next value
    dose_items: Ints  # for each covariate, whether it describes a dose
    lognormal: Ints  # for each endpoint
    # For each compartment; see `model.flows`
    read: Ints
    feeding: Ints
    accumulating: Ints
    driving: Ints
    settling: Ints  # whether it is solved and does not merely accumulate, so that it can have a steady state
    initially_off: Ints
    conserved: Floats  # for each pair of compartments; see `model.conservation`


class Calibration(Frame):
    """What one thread needs to solve a model that has a calibration."""

    plain_solve: Routine
    n_endpoints: int
    dimensions: Ints  # for each record, how many coordinates of a draw have been read by then
    draws: LaneArray  # scaled by the dispersion
    typical: LaneArray  # the predictions with every random effect at zero, by record from `first`


class Schedule(Frame):
    """The steps of the job that one thread solved last; see `kernels.schedule`."""

    most_steps: int  # 0 if draws may differ in their steps
    has_random_sizes: int  # whether they differ in the bioavailability of a bolus
    n_parameters: int  # those that doses depend on
    parameter_places: Ints
    # The job
    first: int
    last: int
    cutoff: int
    parameters: Floats
    # Its steps
    is_open: int  # whether they are being written
    is_complete: int
    n_steps: int
    kind: Ints
    target: Ints
    size: Floats
    rate: Floats
    start: Floats  # the time at which each begins
    # While they are replayed
    step: int
    may_run_on: int  # whether the kernel that advances the amounts may take the following steps too


class Linear(Frame):
    """What one thread needs to solve linear ODEs exactly."""

    # See `emitters.exponential`
    series: Routine
    first_power: Routine
    square: Routine
    apply: Routine
    transit_terms: Routine
    # See `emitters.paths`
    path_constants: Routine
    exponential: Routine
    product: Routine
    fed_exponential: Routine  # these two also take the inflows
    fed_product: Routine
    # Kernels, or 0 where they are not needed
    closed_form: Routine
    integrate: Routine
    n_entries: int
    n_inputs: int
    inputs: Ints
    n_transits: int
    transit_doses: Ints  # the history that each one reads
    has_scales: int
    # The state
    is_standard: int  # whether the closed form serves for the present rates
    has_formula: int  # whether that of `emitters.paths` does
    scales: LaneArray
    rates: LaneArray
    constants: LaneArray
    exponentials: LaneArray
    step: float  # 0 until powers are needed
    n_powers: int
    powers: LaneArray
    drive: LaneArray
    work: LaneArray
    transits: LaneArray
    times: LaneArray  # since each transit's dose, as the span starts and ends
    responses: LaneArray
    # For each transit; see `kernels.transit_series`
    reaches: LaneArray  # the τ whose terms are kept, or 0
    n_terms: Ints
    terms: LaneArray
    # See `kernels.transit_panels`
    tabled: int  # the transit whose tables are kept, or −1
    shortest_panel: float
    n_tables: int
    tables: LaneArray


class Solver(Frame):
    """One thread's state while it follows a block of draws through one subject's records."""

    records: Records
    model: Equations
    solve: Routine
    tolerance: float
    stiff_error_weight: float  # below 1 where the implicit method has a looser tolerance
    abandoned: Ints  # its one element turns nonzero when the caller has been interrupted
    # The question
    first: int
    last: int
    cutoff: int  # measured covariates stop at this record
    parameters: Floats  # `Model.parameter_values`, then the Cholesky factor of the random effects' covariance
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
    occasion: int
    stale: int  # whether an exact method must read its parameters again
    has_new_dose: int  # whether a `last_dose` has changed
    values: LaneArray
    history: LaneArray  # a part of `values`
    kept_history: LaneArray  # while a steady state is sought
    results: LaneArray
    amounts: LaneArray
    inflow: LaneArray  # each compartment's rate of infusion
    on: LaneArray  # for each compartment, 1 or 0
    any_off: int
    # For each compartment after a steady state: 1 if its huge amount stands for an unbounded one, NaN if it only
    # accumulates, and otherwise 0.
    growth: LaneArray
    any_growth: int
    doubled: LaneArray  # the amounts times 1 + growth
    clock: LaneArray
    broken: LaneArray  # NaN in lanes that have failed, else 0
    area: LaneArray  # the exposure so far, and as the span began
    measuring: int  # whether the ODE solver is to add to it
    trains: LaneArray
    first_train: int  # earlier trains wait while a steady state is sought
    n_trains: int
    most_trains: int
    any_brief: int  # whether some infusion is so short that the rounding of time matters
    seeking: int  # whether a steady state is being sought
    steady_time: int
    needs_search: int  # whether no sum of intervals gives it
    summing: int  # asks an exact method for the sum of all earlier intervals, rather than to advance
    step: float  # the ODE solver's next step size
    step_after_dose: float  # the size that suited just after the last dose
    stiff: int  # whether it has changed to the implicit method
    patience: int  # how many steps it may take without real progress
    slack: float  # by how much time it may misplace a switch on amounts
    is_crawling: int  # whether it has lately needed very many steps
    has_gain: int  # whether its slopes are to be scaled
    is_noisy: int  # whether some amount has proved to be rounding noise
    box: LaneArray  # bounds on time and the amounts
    is_ode: int  # whether the ODE solver is the only method
    peak: LaneArray  # each compartment's largest amount so far
    scratch: LaneArray
    steady_scratch: LaneArray
    schedule: Schedule
    linear: Linear  # only for linear ODEs
    calibration: Calibration  # only if the model has one


class JobList(Frame):
    """The columns of `Jobs`, and the parameters to solve them with."""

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
    """The jobs and draws of one call of the `batch` kernel, and the arrays that receive its results."""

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
