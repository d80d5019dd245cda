"""Users keep pickles of results, trees and transformers, so every later version must load them."""

import pickle
from pathlib import Path

import astropy.units as u
import pytest

import knnd

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


@pytest.fixture
def stored():
    """The file is never to be rewritten. Its points are (0, 0), (3, 4) and (6, 8)."""
    return pickle.loads(Path(__file__).with_name("stored.pickle").read_bytes())


def test_a_stored_tree_answers_in_its_unit_and_closes(stored):
    with stored["tree"] as tree:
        assert tree.query((3, 5), p=1) == (1, 1)
        assert pickle.loads(pickle.dumps(tree)).query_ball_point((0, 0), 5000 * u.m) == [0, 1]
    with pytest.raises(ValueError, match="closed"):
        tree.query((0, 0))


def test_a_stored_transformer_answers(stored):
    assert stored["transformer"].transform([(6, 8)]).toarray().tolist() == [[0, 5, 0]]


def test_stored_results_keep_their_values(stored):
    assert stored["index"].points == stored["sharded"].shards[0].points == 3
    assert stored["index"].flat is False
    assert stored["neighbours"].ids.tolist() == [[1]]
    assert stored["lists"].distances.tolist() == [0, 5]
    assert stored["pairs"].counts.tolist() == stored["histogram"].counts.tolist() == [2]
    assert stored["matches"].distances.tolist() == [[1]]
    assert isinstance(stored["error"], knnd.BusyError) and stored["error"].retry


@pytest.mark.parametrize("kind", [knnd.Items, knnd.Keywords])
def test_match_inputs_load_from_their_former_module(kind):
    assert pickle.loads(f"cknnd._runs\n{kind.__name__}\n.".encode()) is kind
