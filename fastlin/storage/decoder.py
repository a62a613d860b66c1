"""Reading format 2. Kernels trust shapes, so each array is read in the one its terms imply."""

from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.kernels.linalg.sparse import CSR
from fastlin.linalg.double_double import DD
from fastlin.linalg.sparse import NO_VALUES, Sparse, SparseSum
from fastlin.model.fitted import FittedModel, Search, SumsOfSquares
from fastlin.model.objective import Objective
from fastlin.model.penalty import Penalty
from fastlin.selection.folds import Folds
from fastlin.selection.grid import Grid
from fastlin.selection.scoring import Scoring
from fastlin.solvers.descent.state import Descent
from fastlin.stats.gram import Gram
from fastlin.stats.level_sums import LevelSums
from fastlin.stats.mean_variance import MeanVariance
from fastlin.stats.summary import DataSummary
from fastlin.stats.sums import Sums
from fastlin.storage.archive import ArrayReader, Header
from fastlin.storage.encoder import SavedState
from fastlin.storage.terms import decode_terms


class Decoder:
    """The inverse of `Encoder`."""

    def __init__(self, terms: list[Header], read_array: ArrayReader) -> None:
        self.array = read_array
        self.terms = list(map(decode_terms, terms))
        if any(each.schema != self.terms[0].schema for each in self.terms):
            raise ValueError("its parts do not have the same columns")
        self._grams: dict[str, Gram] = {}

    def state(self, record: Header) -> SavedState:
        """Decode what a fit continues from."""
        decoders = {"moments": self.gram, "folds": self._folds, "descent": self._descent}
        state: Any = decoders[record["kind"]](record)
        return state

    def model(self, record: Header, n_rows: int, n_dropped: int) -> FittedModel:
        """Decode a fitted model."""
        terms = self.terms[record["terms"]]
        measured = None
        if record["has_training"]:
            measured = SumsOfSquares(*self.array("model.training", 3, terms.n_targets))
        references = np.array(record["references"], np.int64).reshape(-1)
        if not ((terms.n_dense <= references) & (references < terms.n_coef)).all():
            raise ValueError("a reference is not a level")
        objective = _objective(record)
        return FittedModel(
            objective=objective,
            dual_gap=None if objective.is_ridge else self.array("model.dual_gap", terms.n_targets),
            terms=terms,
            shift=self.array("model.shift", terms.n_inputs),
            coef=DD.of(self.array("model.coef", terms.n_targets, terms.n_coef)),
            raw=self.array("model.raw", terms.n_targets, terms.n_coef),
            references=references,
            n_rows=int(n_rows),
            n_dropped=int(n_dropped),
            gram=self.gram(record["moments"]) if record["moments"] else None,
            measured=measured,
            rank=None if record["rank"] is None else int(record["rank"]),
            n_iter=int(record["n_iter"]) if record.get("n_iter") else None,
            search=self._search(record["search"]) if record["search"] else None,
            within_tss=self.array("model.within", terms.n_targets) if terms.absorbed else None,
        )

    def problem(self, record: Header) -> Objective | Grid:
        """Decode what a state is to be solved for."""
        if "degrees" not in record:
            return _objective(record)
        return Grid(
            degrees=tuple(record["degrees"]),
            alphas=record["alphas"] and tuple(record["alphas"]),
            fit_intercept=bool(record["fit_intercept"]),
            standardize=bool(record["standardize"]),
            scoring=Scoring(record.get("scoring"), bool(record.get("alpha_per_target"))),
            l1_ratios=tuple(record.get("l1_ratios", ())),
            positive=bool(record.get("positive")),
            **{name: record[name] for name in ("n_alphas", "eps") if name in record},
        )

    def gram(self, record: Header) -> Gram:
        """Decode moments."""
        name = record["name"]
        terms = self.terms[record["terms"]]
        if name not in self._grams:
            shift = self.array(f"{name}.shift", terms.n_inputs)
            self._grams[name] = Gram(
                terms=terms,
                shift=shift,
                sums=Sums(
                    xtx=DD(self.array(f"{name}.xtx", 2, terms.n_dense, terms.n_dense)),
                    xty=DD(self.array(f"{name}.xty", 2, terms.n_targets, terms.n_dense)),
                    yty=DD(self.array(f"{name}.yty", 2, terms.n_targets, 1)),
                ),
                epsilon=self.array(f"{name}.epsilon", terms.n_numeric),
                n_rows=int(record["n_rows"]),
                n_dropped=int(record["n_dropped"]),
                margin=None if record["margin"] is None else float(record["margin"]),
                levels=self._levels(record, terms, shift) if terms.factors else None,
            )
        return self._grams[name]

    def _levels(self, record: Header, terms: Terms, shift: Floats) -> LevelSums:
        name = record["name"]
        levels = LevelSums(terms, shift)
        width = terms.n_packed + 1
        for f, span in enumerate(terms.spans):
            levels.table(f)[:, :, :width] = self.array(f"{name}.levels{f}", len(span), 2, width)
        for k, (pair, stored) in enumerate(zip(levels.pairs, record["pairs"], strict=True)):
            sizes = [len(terms.spans[f]) for f in pair]
            levels.pairs[pair] = SparseSum(self._pairs(f"{name}.pairs{k}", stored, *sizes))
        return levels

    def _pairs(self, name: str, record: Header, n_rows: int, n_columns: int) -> Sparse:
        is_transposed = bool(record["transposed"])
        if is_transposed:
            n_rows, n_columns = n_columns, n_rows
        counts = self.array(f"{name}.counts", n_rows, dtype="i4")
        starts = np.append(0, counts.cumsum(dtype=np.int64))
        columns = self.array(f"{name}.columns", int(starts[-1]), dtype="i4")
        if (counts < 0).any() or not ((columns >= 0) & (columns < n_columns)).all():
            raise ValueError("a pair has a level that does not exist")
        high, *low = self.array(f"{name}.sums", record["n_parts"], len(columns))
        return Sparse(
            CSR(starts, columns, high, low[0] if low else NO_VALUES), n_columns, is_transposed
        )

    def _folds(self, record: Header) -> Folds:
        return Folds(
            terms=self.terms[record["terms"]],
            seed=int(record["seed"]),
            n_random=int(record["n_random"]),
            grams={label: self.gram(gram) for label, gram in record["folds"]},
            n_read=int(record["n_read"]),
            n_dropped=int(record["n_dropped"]),
        )

    def _descent(self, record: Header) -> Descent:
        terms = self.terms[record["terms"]]
        inputs = MeanVariance(
            weight=float(record["weight"]),
            mean=self.array("descent.mean", terms.n_inputs),
            m2=self.array("descent.scatter", terms.n_inputs),
        )
        factor_squares = self.array("descent.factors", len(terms.factors))
        return Descent(
            summary=DataSummary(
                terms, inputs, factor_squares, int(record["n_rows"]), int(record["n_dropped"])
            ),
            shift=self.array("descent.shift", terms.n_inputs),
            coef=self.array("descent.coef", terms.n_targets, terms.n_coef),
            iterate=self.array("descent.iterate", terms.n_targets, terms.n_coef),
            probe=self.array("descent.probe", 1, terms.n_coef),
            curvature=float(record["curvature"]),
            seed=int(record["seed"]),
            steps=float(record["steps"]),
            losses=tuple(self.array("descent.losses", record["n_losses"]).tolist()),
            converged=bool(record["converged"]),
        )

    def _search(self, record: Header) -> Search:
        degrees = np.array(record["degrees"], np.int64)
        cells = len(degrees), record["n_alphas"]
        shapes = record.get("shapes", {})

        def optional(name: str, *leading: int) -> Floats | None:
            if name not in shapes:
                return None
            return self.array(f"search.{name}", *leading, *shapes[name][len(leading) :])

        l1_ratios = optional("l1_ratios", len(degrees))
        best_score = optional("best_score")
        alphas = self.array("search.alphas", *(cells[1:] if l1_ratios is None else cells))
        return Search(
            degrees=degrees,
            alphas=np.broadcast_to(alphas, cells),
            mse=self.array("search.mse", *cells),
            mse_std=self.array("search.mse_std", *cells),
            best_score=np.full(1, np.nan) if best_score is None else best_score,
            l1_ratios=l1_ratios,
            scores=optional("scores", *cells),
            fold_mse=optional("fold_mse", *cells),
            row_errors=optional("row_errors"),
        )


def _objective(record: Header) -> Objective:
    l1_ratio = None if record.get("l1_ratio") is None else float(record["l1_ratio"])
    penalty = Penalty(tuple(map(float, record["alpha"])), bool(record["standardize"]), l1_ratio)
    return Objective(penalty, bool(record["fit_intercept"]), bool(record.get("positive")))
