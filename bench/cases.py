"""What the tables of the docs call each benchmark.

A table is a list of patterns for the tests' names, each with its label. Numbers get their commas.
"""

DTYPES = {"f8": "float64", "f4": "float32", "i4": "int32"}
WORDS = DTYPES | {
    "C": "row order",
    "F": "column order",
    "loo": "leave-one-out",
    "one.parquet": "one Parquet file",
    "many": "1,000 Parquet files",
    "one.csv": "CSV",
    "str": "string",
}
TABLES = {
    "headline": [
        (r"fit\[f8-(5)-C\]", "Ridge, 10M rows of {} columns", "scikit-learn"),
        (r"fit\[f8-(5)-C\]", "The same", "intelex"),
        (r"fit\[f8-(100)-C\]", "Ridge, 500,000 rows of {} columns", "NumPy"),
        (r"fit\[f8-(1000)-C\]", "Ridge, 50,000 rows of {} columns", "NumPy"),
        (r"fit\[f4-(1000)-C\]", "Ridge, 100,000 rows of {} float32 columns", "NumPy"),
        (r"sparse\[(2000000)-(2000)-.*", "Sparse ridge, {} rows of {} columns"),
        (r"sparse\[(20000)-(200000)-.*", "Sparse ridge, {} rows of {} columns"),
        (r"cv_200kx50\[5\]", "Five-fold `RidgeCV`, against five folds"),
        (r"lasso\[500000-.*", "`Lasso`, 500,000 rows of 100 columns"),
        (r"lasso_cv\[500000-.*", "`LassoCV`, the same data"),
        (r"absorb\[well connected-5000000\]", "Three fixed effects, 5M rows"),
        (r"groups\[4-10000\]", "A fit of 4 features for each of 10,000 groups"),
        (r"rolling\[4-252\]", "A fit of 4 features for each of 5M rolling windows"),
        (r"parquet_1GB", "Ridge on 1 GB of Parquet"),
        (r"csv_400MB", "Ridge on 400 MB of CSV"),
    ],
    "ridge": [
        (r"fit\[(f8)-(5|50|256|1000)-C\]", "{}, {} columns"),
        (r"fit\[(f4)-(5|50|1000)-C\]", "{}, {} columns"),
        (r"degree_2.*", "Degree 2, 1M x 10"),
        (r"hard_1Mx50\[(.*)-peers\]", "1M x 50, {}"),
        (r"partial_fit_x50\[(1000|100000)\]", "`partial_fit`, {} rows a call"),
    ],
    "wide": [
        (r"cg\[(\d+)-(\d+)-(f.)-.\]", "Conjugate gradients, {} x {}, {}"),
        (r"wide_500x30000", "Dense, 500 x 30,000"),
        (r"sparse\[(\d+)-(\d+)-\d+-(.*)\]", "Sparse, {} x {}, {}"),
    ],
    "calls": [
        (r"small\[(\d+)-(\d+)-\d+\]", "Fit {} x {}"),
        (r"one_row_of_4000_levels\[(.*)\]", "Predict one row, with a {} column of 4,000 levels"),
        (r"one_row_of_768.*", "Predict one row of 768 Polars columns"),
        (r"apply\[predict-(\d+)-(\d+)-C\]", "Predict {} x {}"),
        (r"apply\[score-(1000000)-(\d+)-C\]", "Score {} x {}"),
        (r"sparse_predict\[(\d+)\]", "Predict sparse rows of {} columns"),
        (r"new_process", "Start Python, fit and predict"),
    ],
    "lasso": [
        (r"lasso\[(\d+)-(\d+)-\d+\]", "`Lasso`, {} x {}"),
        ("lasso_on_text", "`Lasso`, sparse tf-idf, 20,000 x 200,000"),
        (r"lasso_cv\[(\d+)-(\d+)-\d+\]", "`LassoCV`, {} x {}"),
        (r"non_negative\[(\d+)-(\d+)-\d+\]", "`positive=True`, {} x {}"),
    ],
    "selection": [
        (r"cv_200kx50\[5\]", "Five folds, 200,000 x 50, 20 alphas"),
        (r"cv_200kx50\[None\]", "Leave-one-out, 200,000 x 50, 20 alphas"),
        (r"ridge_cv\[(20000|500)-(768|20000)-1-3-5\]", "Five folds, {} x {}, 3 alphas"),
        (r"ridge_cv\[(20000|500)-(768|20000)-1-3-loo\]", "Leave-one-out, {} x {}, 3 alphas"),
        (r"ridge_cv\[(\d+)-(\d+)-(1000?)-20-5\]", "Five folds, {} x {}, {} targets"),
        (r"ridge_cv\[(\d+)-(\d+)-(1000?)-20-loo\]", "Leave-one-out, {} x {}, {} targets"),
        (r"summary_1Mx50\[(.*)\]", "Fit and summary, 1M x 50, {} errors"),
    ],
    "groups": [(r"groups\[(\d+)-(\d+)\]", "{}-feature fits, {} groups")],
    "rolling": [
        (r"rolling\[(\d+)-(252|100000)\]", "{}-feature fits, windows of {} rows"),
        (r"rolling\[(\d+)-(expanding|half-life)\]", "{}-feature fits, {} windows"),
    ],
    "levels": [
        (r"absorb\[(.*)-5000000\]", "Fixed effects: {}"),
        (r"ridge_on_ids", "`Ridge` on flights, 8,000 levels"),
        (r"ridge_cv_on_ids", "`RidgeCV` on the same, four alphas"),
    ],
    "files": [
        (r"parquet_1GB", "1 GB of Parquet"),
        (r"csv_400MB", "400 MB of CSV"),
        (r"command_csv_400MB", "The same from the command line"),
        (r"dask_4Mx50", "Dask, 4M x 50 in two workers"),
    ],
    "descent": [
        (r"epoch\[(\d+)\]", "One epoch, {} columns"),
        (r"default_descent\[SGDRegressor-(\d+)\]", "To the optimum, {} columns"),
    ],
    "random": [(r"random\[(.*)\]", "{}"), (r"random_lasso\[\d\] (.*)", "lasso {}")],
}
PEERS = {
    "NumPy": "NumPy's normal equations",
    "intelex": "scikit-learn-intelex",
    "precompute": "scikit-learn, `precompute=True`",
    "sparse_cg": "scikit-learn",
    "lsqr": "scikit-learn",
    "lstsq": "Dask's `lstsq`",
    **dict.fromkeys(["Rust", "Numba", "LSMR", "diagonal LSMR"], "pyfixest"),
}
