"""The kernels' labels and their dictionary agree with Python's own."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fastlin.design.dictionary import Dictionary
from fastlin.sources.columns.canonical import canonical
from fastlin.sources.columns.labels import LabelReader
from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.labels import Labels

SPELLINGS = ["", "0", "-0", "07", "7", "7.0", "-7", "1e-05", "0.1", "true", "False", "tRUE", "inf"]
SPELLINGS += [
    "9" * 18,
    "9" * 19,
    "2020-01-02",
    "2020-01-02T00:00:00Z",
    "1 days 00:00:00",
    "e\u0301",
]
SPELLINGS += ["a", "a\0", "eight by", "eight by\0", "x" * 999]
TEXTS = st.sampled_from(SPELLINGS) | st.text("0123456789-.e: Ttruefals", max_size=6) | st.text()
INTEGERS = st.integers(-5, 300) | st.integers(-(2**63), 2**63 - 1)
LABELS = (TEXTS | INTEGERS | st.integers() | st.booleans() | st.floats(allow_nan=False)).map(
    canonical
)


@given(
    st.lists(TEXTS | st.none()),
    st.sampled_from(["string", "large_string", "string_view"]),
    st.booleans(),
)
@example(SPELLINGS, "string", False)
def test_text_is_read_as_its_canonical_labels(texts, kind, as_dictionary):
    column = pa.chunked_array([["first", *texts[:3]], texts[3:]], kind)
    column = column.cast("string").dictionary_encode() if as_dictionary else column
    encoded = LabelReader(MissingValues(), keep_order=True).read(column[1:])
    found = [None if k < 0 else encoded.labels[k] for k in encoded.all_indices()]
    assert list(map(repr, found)) == [repr(canonical(text)) for text in texts]
    known = Dictionary.of(Labels.of(label for label in found if label is not None))
    assert (known.find(encoded.labels, encoded.indices) < 0).tolist() == [t is None for t in texts]


@given(st.lists(st.lists(INTEGERS, max_size=200) | st.lists(LABELS, max_size=200), max_size=5))
@example([[-(2**63), 1 - 2**63], [2**63 - 1], [True, 1, "a"]])
@example([[2**63 - 1, 2**63 - 2], [-(2**63)], [0]])
def test_a_dictionary_numbers_labels_as_a_dict_does(batches):
    everything = [label for batch in batches for label in batch]
    dictionary, expected, history = Dictionary.of(), {}, []
    for batch in batches:
        history.append((dictionary, dict(expected)))
        dictionary, codes = dictionary.including(Labels.of(batch), np.arange(len(batch)))
        assert codes.tolist() == [expected.setdefault(label, len(expected)) for label in batch]
    for earlier, known in [*history, (pickle.loads(pickle.dumps(dictionary)), expected)]:
        assert earlier.labels.tolist() == list(known)
        branch, _ = earlier.including(Labels.of([10**30]), np.arange(1))
        assert branch.labels.tolist() == list(known | {10**30: 0})
        assert earlier.find(Labels.of(everything)).tolist() == [
            known.get(x, -1) for x in everything
        ]
    in_order = sorted(expected, key=lambda label: (isinstance(label, str), label))
    assert dictionary.labels.tolist(dictionary.labels.argsort()) == in_order


@pytest.mark.parametrize(
    "spell", [int, lambda k: k * 2**40, "id {}".format], ids=["direct", "hashed", "text"]
)
def test_threads_can_extend_one_large_dictionary_apart(spell, rng):
    start = Dictionary.of(Labels.of(map(spell, range(70_000))))
    batches = [list(map(spell, rng.integers(0, 130_000, 100_000).tolist())) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        grown = pool.map(
            lambda batch: start.including(Labels.of(batch), np.arange(len(batch))), batches
        )
    for batch, (dictionary, codes) in zip(batches, grown, strict=True):
        assert dictionary.labels.tolist(codes) == batch
        assert len(dictionary) == len({*batch, *start.labels.tolist()})
