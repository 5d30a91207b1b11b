import polars as pl
import pytest

from beadtrace.auditing.simulation import Design, simulate_workspace


@pytest.fixture(scope="session")
def small_log():
    """Four simulated workspaces, large enough to judge and quick to audit."""
    designs = [
        Design(name=f"w{seed}", students=60 + 10 * seed, kcs=3, seed=seed) for seed in range(4)
    ]
    return pl.concat(simulate_workspace(design).log for design in designs)
