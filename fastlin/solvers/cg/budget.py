"""How long conjugate gradients may go on."""

from fastlin.kernels import tuning
from fastlin.runtime import memory
from fastlin.stats.gram import bytes_of_sums

MOST_READS = 20_000
LEAST_READS = 300  # before an exact solver takes over


def most_reads(exact_size: int, n_values: float, n_unknowns: int, n_targets: int) -> int:
    """Return as many reads as cost what a matrix of this size would, if there is room for one."""
    if not memory.fits(bytes_of_sums(exact_size, n_targets)):
        return MOST_READS
    n_reads = tuning.exact_cost_in_reads(exact_size, n_values * n_targets, n_unknowns * n_targets)
    return min(max(int(n_reads), LEAST_READS), MOST_READS)
