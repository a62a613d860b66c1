"""Orthogonal projection in double-double, for vectors whose entries differ wildly in size."""

from fastlin.linalg.double_double import DD


def project_out(rows: DD, span: DD, width: int) -> DD:
    """Subtract from each row the combination of `span` that makes it shortest.

    Only the first `width` columns count towards length. The rest are carried along.
    """
    basis = _orthogonalise(span, width)
    return _reduce(_reduce(rows, basis, width), basis, width)  # twice is enough (Kahan)


def _orthogonalise(rows: DD, width: int) -> DD:
    if len(rows) == 1:
        return rows
    head = _orthogonalise(rows[: len(rows) // 2], width)
    tail = _reduce(rows[len(rows) // 2 :], head, width)
    return DD.join([head, _orthogonalise(tail, width)], 0)


def _reduce(rows: DD, basis: DD, width: int) -> DD:
    measured = basis[:, :width]
    return rows - (rows[:, :width] @ measured.T / measured.dots(measured).T) @ basis
