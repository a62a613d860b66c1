"""Fixed effects against pyfixest, and ridge on ids against scikit-learn's one-hot pipeline."""

import functools

import pandas as pd
import pyfixest as pf
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlin
from bench import peers
from bench.panels import FEATURES, panel
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore")

BACK_ENDS = {
    "Rust": pf.MapDemeaner(backend="rust"),
    "Numba": pf.MapDemeaner(backend="numba"),
    "LSMR": pf.LsmrDemeaner(),
    "diagonal LSMR": pf.LsmrDemeaner(preconditioner="diagonal"),
}
ALL_THREE = ["worker", "firm", "year"]
# The mobility, the fixed effects and the target.
DESIGNS = {
    "one factor": ("well", ["worker"], 10),
    "one factor of strings": ("well", ["name"], 10),
    "unit and year": ("well", ["worker", "year"], 5),
    "well connected": ("well", ALL_THREE, 4),
    "weakly connected": ("weak", ALL_THREE, 4),
    "mixed": ("mix", ALL_THREE, 4),
}
IDS = ["tailnum", "flight", "dest"]
ALPHAS = [0.1, 1.0, 10.0, 100.0]


@pytest.mark.parametrize("n_rows", [1_000_000, 5_000_000])
@pytest.mark.parametrize("design", DESIGNS)
def test_absorb(race, design, n_rows, request):
    mobility, absorb, target = DESIGNS[design]
    frame = panel(n_rows, mobility, request.config.getoption("--draw"))
    if "name" in absorb:
        frame["name"] = "worker " + frame.worker.astype(str)
    frame = frame[[*FEATURES, *absorb, "y"]]
    formula = f"y ~ {' + '.join(FEATURES)} | {' + '.join(absorb)}"
    lean = {"fixef_rm": "none", "copy_data": False, "store_data": False, "lean": True}

    def theirs(back_end):
        fit = pf.feols(formula, frame, vcov="iid", demeaner=BACK_ENDS[back_end], **lean)
        return fit.coef(), fit.se()

    def ours():
        summary = fastlin.LinearRegression(absorb=absorb).fit(fastlin.scan(frame, "y")).summary()
        return summary.coef, summary.stderr

    # On weak links the others have not converged after four times as long.
    names = BACK_ENDS if mobility == "well" else ["LSMR"]
    race(ours, {name: functools.partial(theirs, name) for name in names}, target=target)


@pytest.fixture(scope="module")
def flights():
    columns = [*reference.FLIGHT_FEATURES, *IDS]
    frame = pd.read_csv(reference.path("flights.csv.gz"), usecols=[*columns, "arr_delay"]).dropna()
    return frame[[*IDS, *reference.FLIGHT_FEATURES]], frame["arr_delay"]


def one_hot():
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((encoder, IDS), remainder="passthrough")


def optimum(X, y, alpha):
    centred = X.assign(**{name: X[name] - X[name].mean() for name in reference.FLIGHT_FEATURES})
    return peers.refined_sparse(one_hot().fit_transform(centred).tocsr(), y, alpha)


def test_ridge_on_ids(race, flights):
    race(
        lambda: fastlin.Ridge(categorical=IDS).fit(*flights).coef_,
        {"scikit-learn": lambda: make_pipeline(one_hot(), Ridge()).fit(*flights)},
        target=3,
        expected=optimum(*flights, 1.0),
    )


def test_ridge_cv_on_ids(race, flights):
    pipeline = make_pipeline(one_hot(), Ridge())
    search = GridSearchCV(
        pipeline, {"ridge__alpha": ALPHAS}, cv=KFold(5, shuffle=True, random_state=0)
    )
    model = fastlin.RidgeCV(ALPHAS, categorical=IDS)
    race(
        lambda: model.fit(*flights).coef_,
        {"GridSearchCV": lambda: search.fit(*flights)},
        target=5,
        expected=optimum(*flights, model.fit(*flights).alpha_),
    )


def test_summary_of_levels(race, flights):
    X, y = flights[0][["dep_delay", "air_time", "tailnum"]], flights[1]
    model = fastlin.LinearRegression(categorical=["tailnum"])
    race(
        lambda: model.summary().stderr[1],
        {"one fit": lambda: model.fit(X, y)},
        target=1 / 5,
        expected=0.000779087887786,
    )
