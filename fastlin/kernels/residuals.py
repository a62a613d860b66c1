"""Sums over held-out residuals, which lie by row, alpha and target."""

from fastlin.kernels.jit import Matrix, OutVector, Vector, kernel
from fastlin.kernels.vectors import dot


@kernel
def add_squares(residuals: Matrix, weights: Vector, squares: OutVector, fourth: OutVector) -> None:
    """Add each weighted square to `squares`, and that of each alpha's mean square to `fourth`."""
    n_targets = len(squares) // len(fourth)
    for r in range(len(residuals)):
        row = residuals[r]
        weight = weights[r]
        for j in range(len(row)):
            squares[j] += weight * row[j] * row[j]
        if n_targets == 1:
            for j in range(len(row)):
                fourth[j] += weight * (row[j] * row[j]) ** 2
            continue
        for alpha in range(len(fourth)):
            own = row[alpha * n_targets :]
            fourth[alpha] += weight * (dot(own, own, n_targets) / n_targets) ** 2
