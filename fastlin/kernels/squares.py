"""The sums of squares of a fit, from its moments."""

from fastlin.kernels.jit import OutMatrix, Stack, kernel
from fastlin.kernels.linalg.double_double import add, divide, multiply


@kernel
def sums_of_squares(gram: Stack, residual: Stack, product: Stack, out: OutMatrix) -> None:
    """Write each target's residual, total and explained sums, given `product = residual @ gram`."""
    n_targets, size = residual.shape[1:]
    for t in range(n_targets):
        rss, y = (0.0, 0.0), size - n_targets + t
        for j in range(size):
            coef = residual[0, t, j], residual[1, t, j]
            rss = add(rss, multiply(coef, (product[0, t, j], product[1, t, j])))
        rss = rss if rss[0] > 0.0 else (0.0, 0.0)
        mean = divide((gram[0, 0, y], gram[1, 0, y]), (gram[0, 0, 0], gram[1, 0, 0]))
        tss = add((gram[0, y, y], gram[1, y, y]), multiply(mean, (-gram[0, 0, y], -gram[1, 0, y])))
        out[0, t], out[1, t], out[2, t] = rss[0], max(tss[0], 0.0), add(tss, (-rss[0], -rss[1]))[0]
