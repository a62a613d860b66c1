"""URLs, against an S3 server and a web server that these tests start on 127.0.0.1."""

import contextlib
import http.server
import io
import json
import pickle
import threading
import time
import traceback
import uuid

import numpy as np
import pandas as pd
import pytest
import s3fs
from moto.server import ThreadedMotoServer

import fastlin
from fastlin.cli import main
from fastlin.kernels import tuning
from tests.reference import assert_fit

SECRET = "dummy/secret-for-tests"


@pytest.fixture(scope="module")
def options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    yield {"key": "dummy-key", "secret": SECRET, "endpoint_url": endpoint}
    server.stop()


@pytest.fixture(autouse=True)
def _nothing_else_is_contacted(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def bucket(options):
    files, name = s3fs.S3FileSystem(**options), uuid.uuid4().hex
    files.mkdir(name)
    return files, f"s3://{name}"


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "y"])
    return frame.assign(town=rng.choice(["Graz", "Oslo"], 3000), month=np.arange(3000) // 250)


def fit(source, **options):
    scan = fastlin.scan(source, "y", ["a", "town", "month"], categorical="town", **options)
    return fastlin.Ridge().fit(scan)


@pytest.mark.parametrize("pattern", ["", "/", "/month=*/*.parquet", "/**/part.*"])
def test_a_folder_of_partitions(pattern, frame, bucket, options):
    files, url = bucket
    for month, rows in frame.groupby("month"):
        files.pipe(f"{url}/t/month={month}/part.parquet", rows.drop(columns="month").to_parquet())
    files.pipe({f"{url}/t/_SUCCESS": b"x", f"{url}/t/month=1/part.empty": b""})
    scan = fastlin.scan(
        f"{url}/t{pattern}", "y", exclude="b", categorical="town", storage_options=options
    )
    model = fastlin.Ridge().fit(scan)
    assert_fit(model, fit(frame))
    np.testing.assert_allclose(model.predict(scan), model.predict(frame))


@pytest.mark.parametrize(
    "name", ["t.csv", "t.csv.gz", "t.zip", "t.jsonl", "t.feather", "t.xlsx", "t.dta"]
)
def test_other_formats(name, frame, bucket, options, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "RANGE_BYTES", 20_000)
    path = tmp_path / name
    writers = {
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True, double_precision=15),
        ".feather": lambda: frame.to_feather(path),
        ".xlsx": lambda: frame.to_excel(path),
        ".dta": lambda: frame.to_stata(path),
    }
    writers.get(path.suffix, lambda: frame.to_csv(path))()
    bucket[0].put(str(path), url := f"{bucket[1]}/{name}")
    assert_fit(fit([url, url], storage_options=options), fit(frame))


def test_the_command_reads_and_writes_urls(frame, bucket, options, capsys):
    files, url = bucket
    files.pipe(f"{url}/t.parquet", frame.to_parquet())
    given = ["--storage-options", *(f"{key}={value}" for key, value in options.items())]
    assert not main(
        ["fit", f"{url}/t.parquet", "-t", "y", "--features", "a", "-o", f"{url}/m", *given]
    )
    given = ["--storage-options", json.dumps(options), "--keep", "town"]
    assert not main(["predict", f"{url}/m", f"{url}/t.parquet", "-o", f"{url}/p.csv", *given])
    model = fastlin.load(f"{url}/m", storage_options=options)
    written = pd.read_csv(io.BytesIO(files.cat_file(f"{url}/p.csv")))
    np.testing.assert_allclose(written.prediction, model.predict(frame))
    assert SECRET.encode() not in files.cat_file(f"{url}/m") + pickle.dumps(model)
    assert main(["predict", f"{url}/m", f"{url}/t.parquet", "-o", f"{url}/t.parquet", *given])
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize("pattern", ["t", "t/*.parquet", "t/0.parquet"])
def test_the_files_of_a_delta_table_are_refused(pattern, frame, bucket, options):
    files, url = bucket
    files.pipe({f"{url}/t/0.parquet": frame.to_parquet(), f"{url}/t/_delta_log/0.json": b"{}"})
    with pytest.raises(fastlin.DataError, match="is a Delta Lake table"):
        fit(f"{url}/{pattern}", storage_options=options)


def test_what_is_absent_is_named(frame, bucket, options):
    url = f"{bucket[1]}/nothing"
    with pytest.raises(fastlin.DataError, match=f"{url}: cannot be read: it does not exist"):
        fit(url, storage_options=options)
    with pytest.raises(fastlin.DataError, match="no data file matches"):
        fit(f"{url}/*.csv", storage_options=options)
    with pytest.raises(fastlin.DataError, match="s3://no-bucket/m: cannot be written"):
        fit(frame).save("s3://no-bucket/m", storage_options=options)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(200, self.server.content, send=False)

    def do_GET(self):
        server = self.server
        with server.lock:
            server.keys.add(self.headers["X-Key"])
            server.n_open += 1
            server.most_open = max(server.most_open, server.n_open)
        time.sleep(server.latency)
        content = server.content
        if server.has_ranges and "Range" in self.headers:
            start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            content = content[start : last + 1]
        with server.lock:
            server.n_open -= 1
            server.n_sent += len(content)
        self.answer(*server.spoil(206 if server.has_ranges else 200, content))

    def answer(self, status, content, send=True):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if send else b"")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(content, latency=0.0, has_ranges=True, spoil=lambda *answer: answer):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        vars(server).update(content=content, latency=latency, has_ranges=has_ranges, spoil=spoil)
        vars(server).update(lock=threading.Lock(), n_open=0, most_open=0, n_sent=0, keys=set())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server, f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_only_the_used_columns_are_fetched_and_requests_overlap(frame, rng):
    wide = pd.concat([frame, pd.DataFrame(rng.normal(size=(3000, 100))).add_prefix("x")], axis=1)
    with serving(content := wide.to_parquet(), latency=0.1) as (server, url):
        model = fit([f"{url}/{k}.parquet" for k in range(12)])
    assert_fit(model, fit(pd.concat([frame] * 12)))
    assert server.n_sent < 12 * len(content) / 10
    assert server.most_open >= 8


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_a_server_that_ignores_ranges(name, frame, monkeypatch):
    monkeypatch.setattr(tuning, "RANGE_BYTES", 20_000)
    content = frame.to_parquet(row_group_size=500) if "parquet" in name else frame.to_csv().encode()
    with serving(content, has_ranges=False) as (server, url):
        assert_fit(fit(f"{url}/{name}?version=1"), fit(frame))
    assert server.n_sent == len(content)


def test_the_users_headers_go_with_every_range(frame):
    with serving(frame.to_parquet()) as (server, url):
        model = fit(f"{url}/t.parquet", storage_options={"headers": {"X-Key": "made up"}})
    assert_fit(model, fit(frame))
    assert server.keys == {"made up"}


FAILURES = {
    "bytes came where": lambda status, content: (status, content[:-1]),
    "cannot be read: 503": lambda *_: (503, b""),
    "cannot be read: 403": lambda *_: (403, b""),
}


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
@pytest.mark.parametrize("message", FAILURES)
def test_a_failed_read_names_the_object_and_no_secret(message, name, frame):
    content = frame.to_parquet() if "parquet" in name else frame.to_csv().encode()
    n_answered = []

    def spoil(*answer):
        n_answered.append(1)
        return FAILURES[message](*answer) if len(n_answered) > 1 else answer

    with serving(content, spoil=spoil) as (_, url):
        signed = url.replace("//", "//someone:hunter22@") + f"/{name}?signature=abcdef"
        scan = fastlin.scan(signed, "y", ["a"])
        with pytest.raises(fastlin.DataError, match=f"^{url}/{name}: .*{message}") as caught:
            fastlin.Ridge().fit(scan)
    shown = repr(scan) + "".join(traceback.format_exception(caught.value, limit=0))
    assert not [secret for secret in ("someone", "hunter22", "abcdef") if secret in shown]


def test_open_files(frame, tmp_path):
    model, file = fit(frame), io.BytesIO()
    model.save(file)
    model.save(f"file://{tmp_path}/m")
    assert file.getvalue() == (tmp_path / "m").read_bytes()
    file.seek(0)
    assert_fit(fastlin.load(file), model, 0)
    with (tmp_path / "m").open() as text, pytest.raises(TypeError, match="binary mode"):
        fastlin.load(text)
