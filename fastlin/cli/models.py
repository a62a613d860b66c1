"""The estimator that the options of `fastlin fit` ask for."""

from argparse import Namespace
from typing import Any

import fastlin


def estimator(args: Namespace) -> Any:
    """Return it, unfitted."""
    _require_agreement(args)
    shared = {
        "fit_intercept": not args.no_intercept,
        "interaction_only": args.interaction_only,
        "interactions": args.interactions,
        "handle_unknown": args.handle_unknown or "auto",
        "n_jobs": args.jobs,
    }
    if args.cv is None:
        return _with_fixed_alpha(args, shared | {"degree": args.degree[0]})
    shared |= {"cv": args.cv, "degree": args.degree, "standardize": args.standardize}
    if args.l1_ratio:
        return fastlin.ElasticNetCV(
            l1_ratio=args.l1_ratio, alphas=args.alpha, positive=args.positive, **shared
        )
    return fastlin.RidgeCV(
        args.alpha, scoring=args.scoring, alpha_per_target=args.alpha_per_target, **shared
    )


def _with_fixed_alpha(args: Namespace, shared: dict[str, Any]) -> Any:
    (alpha,) = args.alpha or [0.0]
    if args.solver == "gd":
        descent = {"learning_rate": args.learning_rate, "max_epochs": args.max_epochs}
        given = {name: value for name, value in descent.items() if value is not None}
        return fastlin.GDRegressor(alpha, standardize=args.standardize, **given, **shared)
    shared |= {"positive": args.positive}
    if args.l1_ratio:
        shared |= {"precompute": args.solver == "cholesky" or "auto", "l1_ratio": args.l1_ratio[0]}
        return fastlin.ElasticNet(alpha, standardize=args.standardize, **shared)
    solver = "auto" if args.solver == "exact" else args.solver
    if (args.alpha or solver != "auto") and not args.absorb:
        return fastlin.Ridge(alpha, standardize=args.standardize, solver=solver, **shared)
    return fastlin.LinearRegression(absorb=args.absorb, **shared)


def _require_agreement(args: Namespace) -> None:
    """Refuse options that would be ignored, or that contradict each other."""
    has_cv = args.cv is not None
    iterates = args.solver in ("cg", "gd")
    is_least_squares = not (
        has_cv or iterates or any(args.alpha or ()) or args.l1_ratio or args.positive
    )
    conflicts = {
        "--learning-rate and --max-epochs need --solver gd": args.solver != "gd"
        and (args.learning_rate, args.max_epochs) != (None, None),
        "--cov-type, --cluster and --absorb need an unpenalised exact fit": not is_least_squares
        and (args.cov_type or args.cluster or args.absorb),
        "--lags needs --cov-type HAC": args.lags is not None and args.cov_type != "HAC",
        "--interactions takes columns joined by a colon, such as year:treated": any(
            len(columns) < 2 for columns in args.interactions
        ),
        "--cv needs the exact solver": has_cv and iterates,
        "--l1-ratio and --positive need the exact solver": iterates
        and (args.l1_ratio or args.positive),
        "--l1-ratio needs --alpha, or --cv to choose one": args.l1_ratio
        and not (args.alpha or has_cv),
        "--positive with --cv needs --l1-ratio": args.positive and has_cv and not args.l1_ratio,
        "--scoring and --alpha-per-target need --cv, and no --l1-ratio": (
            args.scoring or args.alpha_per_target
        )
        and (args.l1_ratio or not has_cv),
        "several values of --alpha, --l1-ratio or --degree need --cv": not has_cv
        and any(len(values or ()) > 1 for values in (args.alpha, args.l1_ratio, args.degree)),
    }
    for message, applies in conflicts.items():
        if applies:
            raise ValueError(message)
