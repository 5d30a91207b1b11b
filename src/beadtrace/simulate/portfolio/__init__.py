"""Simulated logs of a mastery-learning tutor, some workspaces with known design faults."""

from beadtrace.simulate.portfolio.design import Design
from beadtrace.simulate.portfolio.faults import FAULTS
from beadtrace.simulate.portfolio.output import (
    Simulated,
    simulate_portfolio,
    simulate_workspace,
    write_portfolio,
)
from beadtrace.simulate.portfolio.shape import portfolio_designs

__all__ = [
    "FAULTS",
    "Design",
    "Simulated",
    "portfolio_designs",
    "simulate_portfolio",
    "simulate_workspace",
    "write_portfolio",
]
