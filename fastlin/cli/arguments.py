"""The command's options."""

import argparse
import json
import re
from typing import Any, NoReturn

from fastlin import __version__
from fastlin.runtime.urls import public

EXAMPLES = {
    "fit": """\
  fastlin fit sales.csv --target price
  fastlin fit 'flights/*.parquet' --target arr_delay --features dep_delay carrier \\
      --categorical carrier --missing drop --output model.npz
  fastlin fit wine.csv --target quality --degree 1 2 --cv 5 --standardize --json
  fastlin fit panel.parquet --target wage --features tenure --absorb worker state:year \\
      --cluster firm
  fastlin fit wine.csv --target quality --l1-ratio 1 --cv 5 --standardize
  fastlin fit returns.parquet --target stock --features market --by ticker --window 252 \\
      --keep date --output betas.parquet
""",
    "predict": "  fastlin predict model.npz new.parquet --keep id --output predictions.parquet\n",
    "score": '  fastlin score model.npz flights.csv.gz --where "month = 12" --missing drop\n',
}


class _Store(argparse.Action):
    """Adds to an option that takes a list, and refuses a second value for one that does not."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, *_: Any
    ) -> None:
        earlier = getattr(args, self.dest)
        given = vars(args).setdefault("given", set())
        if self.dest in given and self.nargs == "+":
            value = earlier + value
        elif self.dest in given and value != earlier:
            parser.error(f"{self.option_strings[0]} takes one value, but is given twice")
        given.add(self.dest)
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(suggest_on_error=True, **settings)
        self.register("action", None, _Store)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastlin: error: {public(message)}. See {self.prog} --help\n")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of every subcommand."""
    parser = _Parser(
        prog="fastlin",
        description="Linear, ridge, lasso and polynomial regression on files of any size.",
        epilog="examples:\n" + "".join(EXAMPLES.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastlin {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        epilog = f"examples:\n{EXAMPLES[name]}"
        sub = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=epilog,
            formatter_class=parser.formatter_class,
        )
        if name != "fit":
            sub.add_argument("model", help="a file written by fastlin fit --output")
        _add_data_options(sub, name == "fit")
        return sub

    fit = command("fit", "fit a model: ordinary least squares, unless told otherwise")
    model = fit.add_argument_group("model")
    model.add_argument(
        "--alpha", type=float, nargs="+", help="the penalty; with --cv, those to try"
    )
    model.add_argument(
        "--l1-ratio",
        type=float,
        nargs="+",
        metavar="SHARE",
        help="fit the elastic net, not ridge: 1 is the lasso; with --cv, those to try",
    )
    model.add_argument("--positive", action="store_true", help="allow no negative coefficient")
    model.add_argument("--scoring", metavar="NAME", help="what --cv chooses a ridge by, such as r2")
    model.add_argument(
        "--alpha-per-target", action="store_true", help="let --cv choose a ridge for each target"
    )
    model.add_argument(
        "--cv",
        type=_number_or_word,
        metavar="K",
        help="choose alpha by K-fold cross-validation, or 'loo'",
    )
    model.add_argument(
        "--degree",
        type=int,
        nargs="+",
        default=[1],
        help="of the polynomial; with --cv, those to try",
    )
    model.add_argument(
        "--interaction-only", action="store_true", help="leave out powers of a single feature"
    )
    model.add_argument(
        "--interactions",
        type=_columns,
        nargs="+",
        default=(),
        metavar="A:B",
        help="products of columns to add as terms",
    )
    model.add_argument(
        "--absorb",
        type=_columns,
        nargs="+",
        metavar="COLUMN",
        help="fixed effects; A:B is a combination, and \\: a colon in a name",
    )
    model.add_argument(
        "--standardize", action="store_true", help="penalise as if each feature had unit variance"
    )
    model.add_argument("--no-intercept", action="store_true", help="fit through the origin")
    model.add_argument(
        "--solver",
        choices=["exact", "cholesky", "cg", "gd"],
        default="exact",
        help="exact picks cholesky or cg (conjugate gradients); gd is mini-batch gradient descent",
    )
    model.add_argument("--learning-rate", type=float, help="for --solver gd (default: automatic)")
    model.add_argument("--max-epochs", type=int, help="for --solver gd")
    model.add_argument(
        "--cov-type", choices=["HC0", "HC1", "HC2", "HC3", "HAC"], help="robust standard errors"
    )
    model.add_argument("--lags", type=int, metavar="N", help="for --cov-type HAC (Newey-West)")
    model.add_argument(
        "--cluster", nargs="+", metavar="COLUMN", help="clustered standard errors, one- or two-way"
    )
    many = fit.add_argument_group("many fits, which are written as a table")
    many.add_argument("--by", nargs="+", metavar="COLUMN", help="fit each group of rows apart")
    many.add_argument(
        "--window",
        type=_number_or_word,
        metavar="ROWS",
        help="fit each row's trailing window: of so many rows, or 'expanding'",
    )
    many.add_argument("--half-life", type=float, metavar="ROWS", help="or one whose weights decay")
    many.add_argument("--min-rows", type=int, metavar="N", help="the fewest rows that get a fit")
    many.add_argument(
        "--keep", nargs="+", default=[], metavar="COLUMN", help="columns to write beside windows"
    )
    fit.add_argument(
        "--output", "-o", help="save the model to this file, or the table to a .parquet or .csv one"
    )
    fit.add_argument(
        "--moments",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="whether the saved model can give errors and take more rows, or only predict",
    )
    predict = command("predict", "write one prediction for each input row")
    predict.add_argument(
        "--output", "-o", help="a .parquet or .csv file (default: CSV on standard output)"
    )
    predict.add_argument(
        "--keep",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns to write beside the predictions",
    )
    for sub in (fit, command("score", "print R² on other data")):
        sub.add_argument("--json", action="store_true", help="print one JSON object")
    purpose = "compile every kernel into the cache, as when an image is built"
    commands.add_parser("precompile", help=purpose, description=purpose)
    return parser


def _add_data_options(parser: argparse.ArgumentParser, fitting: bool) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="paths, URLs, globs or folders")
    parser.add_argument(
        "--storage-options",
        type=_setting,
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="passed to fsspec, for URLs; or one JSON object",
    )
    parser.add_argument("--jobs", type=int, help="threads (default: every core)")
    data = parser.add_argument_group("data")
    data.add_argument(
        "--target",
        "-t",
        nargs="+",
        required=fitting,
        metavar="COLUMN",
        help="the column to predict",
    )
    data.add_argument(
        "--features",
        nargs="+",
        metavar="COLUMN",
        help="default: every other column" if fitting else "default: the model's",
    )
    data.add_argument(
        "--exclude", nargs="+", default=[], metavar="COLUMN", help="columns that are not features"
    )
    if fitting:
        data.add_argument(
            "--categorical",
            nargs="+",
            default=[],
            metavar="COLUMN",
            help="features to encode as indicators",
        )
    data.add_argument(
        "--handle-unknown",
        choices=["auto", "ignore", "error"],
        help="what to do with a level that the fit never saw",
    )
    data.add_argument("--where", metavar="SQL", help='read only some rows, such as "month < 12"')
    data.add_argument("--weight", metavar="COLUMN", help="the sample weights")
    data.add_argument(
        "--missing",
        choices=["raise", "drop"],
        default="raise",
        help="what to do with incomplete rows",
    )
    data.add_argument(
        "--na-values", nargs="+", default=[], metavar="VALUE", help="more values that mean missing"
    )
    data.add_argument(
        "--keep-default-na",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="whether labels such as NA mean missing",
    )
    data.add_argument("--n-rows", type=int, metavar="N", help="read at most N rows of each file")
    csv = parser.add_argument_group("files that are ambiguous without these")
    csv.add_argument("--separator", type=lambda text: text.replace("\\t", "\t"), metavar="CHAR")
    csv.add_argument("--decimal", metavar="CHAR")
    csv.add_argument("--thousands", metavar="CHAR")
    csv.add_argument("--encoding", default="utf-8")
    csv.add_argument(
        "--names", nargs="+", metavar="COLUMN", help="the columns of files that have no header"
    )
    csv.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the files have a header"
    )
    csv.add_argument("--sheet", help="of a workbook")


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _columns(text: str) -> tuple[str, ...]:
    """Split at the colons that have no backslash."""
    return tuple(name.replace("\\:", ":") for name in re.split(r"(?<!\\):", text))


def _setting(text: str) -> dict[str, Any]:
    """Read `key=value`, or a JSON object. The text may be a secret, so no error repeats it."""
    key, equals, value = text.partition("=")
    try:
        if text.startswith("{"):
            return json.loads(text)
        if equals:
            is_json = value.startswith(("{", "[")) or value.lower() in ("true", "false")
            return {
                key: json.loads(value.lower() if value.isalpha() else value) if is_json else value
            }
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("each must be KEY=VALUE, or a JSON object")
