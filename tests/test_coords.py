"""The operations on whole numbers that everything else is built on, against NumPy's own."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tensorkg.graph import coords as co

SEEDS = st.integers(0, 2**32)
COUNTS = st.sampled_from([0, 1, 2, 50, 6000])  # the last is past what counts as cached


def drawn(seed, count, top, rows=3):
    """With repeats, however large the numbers."""
    rng = np.random.default_rng(seed)
    return rng.choice(rng.integers(top, size=25), (rows, count))


@given(SEEDS, COUNTS, st.sampled_from([2, 2**31, 2**63]))
def test_the_order_is_numpys_stable_one(seed, count, top):
    (keys,) = drawn(seed, count, top, 1)
    assert co.stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@given(SEEDS, COUNTS, st.sampled_from([2, 1000, 2**31]))
def test_triples_are_sorted_grouped_and_matched_as_tuples_are(seed, count, top):
    coords, others = np.hsplit(drawn(seed, 2 * count, top).astype(np.int32), 2)
    triples, numbers = [*map(tuple, coords.T)], {}
    assert co.stable_order(co.pack(coords)).tolist() == np.lexsort(coords[::-1]).tolist()
    groups, first = co.group(coords)
    assert groups.tolist() == [numbers.setdefault(x, len(numbers)) for x in triples]
    assert first.tolist() == np.unique(groups, return_index=True)[1].tolist()
    theirs = {*map(tuple, others.T)}
    assert co.among(coords, others).tolist() == [x in theirs for x in triples]
    pairs = co.entity_pairs(coords)
    assert co.only_links(coords).tolist() == (np.bincount(pairs)[pairs] == 1).tolist()


@given(SEEDS, COUNTS)
def test_keys_are_found_where_they_stand(seed, count):
    rng = np.random.default_rng(seed)
    keys, wanted = np.sort(rng.permutation(2 * count)[:count]), rng.integers(2 * count + 3, size=40)
    places = {key: place for place, key in enumerate(keys)}
    assert co.places_in(keys, wanted).tolist() == [places.get(key, -1) for key in wanted]
    assert co.is_in(wanted, keys).tolist() == np.isin(wanted, keys).tolist()
