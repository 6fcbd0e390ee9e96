"""Loading and splitting the course's corpora."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokcourse.support import corpora


@given(st.lists(st.text()), st.floats(0.01, 0.99), st.integers())
def test_a_split_keeps_every_item_and_takes_a_stream(items, share, seed):
    train, held_out = corpora.split(items, share, seed)
    assert sorted(train + held_out) == sorted(items) and abs(len(held_out) - share * len(items)) <= 0.5
    assert corpora.split(iter(items), share, seed) == (train, held_out)


@pytest.mark.parametrize(("function", "arguments", "message"), [
    (corpora.split, ["hello world"], "not one str"),
    (corpora.split, [pd.DataFrame({"text": ["a", "b"], "label": [0, 1]}), 0.5], "one column"),
    (corpora.split, [["a"], "half"], "share between"),
    (corpora.split, [["a"], 0.5, None], "seed must be"),
    (corpora.aligned_names, ["en"], "not one str"),
    (corpora.aligned_names, [[]], "is empty"),
    (corpora.aligned_names, [["qq"]], "no language with the code 'qq'"),
    (corpora.load, [None], "Choose from"),
    (corpora.load, ["x" * 100_000], "Choose from"),
])
def test_bad_input_gets_a_short_message_with_the_cause(function, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        function(*arguments)
    assert len(str(caught.value)) < 300
