"""Linear ODEs are solved exactly, so a test of the ODE solver has to ask for it."""

import pytest
from support import as_odes


@pytest.fixture
def ode_solver(monkeypatch):
    """From here on, no ODEs are found to be linear."""
    monkeypatch.setattr("nlmeval.engine.method.find_linear_system", lambda program, arithmetic: None)


@pytest.fixture(params=["exact", "integrated"])
def either_solver(request):
    if request.param == "integrated":
        request.getfixturevalue("ode_solver")


@pytest.fixture(params=["closed form", "as ODEs", "as any linear system", "integrated"])
def form(request, monkeypatch):
    """A function that rewrites a closed-form model, for each way in which the engine can solve it."""
    if request.param == "as any linear system":
        monkeypatch.setattr("nlmeval.engine.method.find_standard_form", lambda system, arithmetic: None)
    if request.param == "integrated":
        request.getfixturevalue("ode_solver")
    return dict if request.param == "closed form" else as_odes
