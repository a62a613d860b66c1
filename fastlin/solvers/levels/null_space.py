"""The combinations of several factors' levels that are zero on every row.

Most are simple: in a connected component of two factors, one can gain what the other loses. Any
others are found by solving `G x = 0` from random starts. Only the terms that are reported count,
so a dependence among fixed effects alone is of no concern.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from fastlin.errors import IterationError, listing, option
from fastlin.kernels.jit import Floats
from fastlin.linalg.laplacian import components
from fastlin.linalg.tables import new_table
from fastlin.solvers.levels.refine import refine
from fastlin.solvers.levels.system import LevelSystem
from fastlin.sources.chunk import Array

N_PROBES = 8  # random starts at a time
MOST_PROBED = 256
LEAST_SHARE = 1e-6  # of a probe, that is more than the solver's error


class NullSpace:
    """The null space of an unpenalised system."""

    def __init__(self, system: LevelSystem) -> None:
        self.system = system
        factors = system.levels.terms.factors
        self.is_reported = system.is_free.copy()
        for f, span in system.spans.items():
            self.is_reported[span] &= not factors[f].is_absorbed
        self.simple = self._from_components()
        self.reported = sp.diags_array(self.is_reported.astype(np.float64)) @ self.simple
        self.solver = (
            splu((self.reported.T @ self.reported).tocsc()) if self.simple.shape[1] else None
        )
        self.probed = np.empty((len(self.is_reported), 0))  # orthonormal, where they are reported
        rng = np.random.default_rng(0)
        while self._probe(rng) == N_PROBES:
            if self.probed.shape[1] > MOST_PROBED:
                names = [factors[f].name for f in system.factors]
                raise IterationError(
                    f"the levels of {listing(names)} are dependent in more than {MOST_PROBED} ways "
                    f"that involve three of them. Pass them as {option('absorb')}, or use Ridge"
                )

    def __len__(self) -> int:
        return self.simple.shape[1] + self.probed.shape[1]

    def takes_part(self) -> Array:
        """Mark the reported levels that the data does not identify."""
        in_simple = abs(self.simple).sum(axis=1) > 0
        in_probed = np.abs(self.probed).max(axis=1, initial=0.0) > LEAST_SHARE**1.5
        return (in_simple | in_probed) & self.is_reported

    def project_out(self, solution: Floats) -> None:
        """Change each column to the equivalent one of least norm."""
        if self.solver:
            solution -= self.simple @ self.solver.solve(self.reported.T @ solution)
        if self.probed.size:
            solution -= self.probed @ (self.probed[self.is_reported].T @ solution[self.is_reported])

    def _from_components(self) -> sp.csc_array:
        """Return the vectors of pairs of factors that form a tree, as those are independent."""
        system = self.system
        factors = system.levels.terms.factors
        indicators = [f for f in system.factors if not factors[f].numeric]
        joined = [f for f in indicators if factors[f].is_absorbed] or indicators[:1]
        candidates: dict[tuple[int, int], sp.csc_array] = {}
        chosen = [sp.csc_array((len(self.is_reported), 0))]
        while left := [f for f in indicators if f not in joined]:
            pairs = [(f, g) for f in joined for g in left]
            candidates |= {pair: self._of_pair(*pair) for pair in pairs if pair not in candidates}
            best = max(pairs, key=lambda pair: candidates[pair].shape[1])
            chosen.append(candidates[best])
            joined.append(best[1])
        return sp.hstack(chosen, format="csc")

    def _of_pair(self, first: int, second: int) -> sp.csc_array:
        system = self.system
        of_first, of_second = components(system.levels.between(first, second))
        component = np.concatenate([of_first, of_second])
        levels = np.r_[system.spans[first], system.spans[second]]
        signs = np.repeat([1.0, -1.0], [len(of_first), len(of_second)])
        can_move = ~np.isin(component, component[~system.is_free[levels]])
        distinct, columns = np.unique(component[can_move], return_inverse=True)
        shape = len(self.is_reported), len(distinct)
        return sp.csc_array((signs[can_move], (levels[can_move], columns)), shape)

    def _probe(self, rng: np.random.Generator) -> int:
        """Add the null vectors that some random starts reveal, and return their number."""
        system = self.system
        factors = system.levels.terms.factors
        if len(system.factors) == 2 and not any(factors[f].numeric for f in system.factors):
            return 0
        vectors = rng.normal(size=(len(self.is_reported), N_PROBES)) * system.is_free[:, None]
        zeros = [new_table(span.stop - span.start, N_PROBES) for span in system.spans.values()]
        refine(system, zeros, vectors, np.ones(N_PROBES), 1e-13, self.project_out)
        _, sizes, turns = np.linalg.svd(vectors[self.is_reported], full_matrices=False)
        is_new = sizes > LEAST_SHARE
        self.probed = np.hstack([self.probed, vectors @ turns[is_new].T / sizes[is_new]])
        return int(is_new.sum())
