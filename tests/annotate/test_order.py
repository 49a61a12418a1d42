from itertools import islice

import numpy as np
import pytest

from labelling import write_draft
from valtiming.annotate import order as order_module
from valtiming.annotate.order import InformativeOrder, most_informative
from valtiming.cli import main
from valtiming.data_builders.schema import Row

KINDS = np.repeat(np.arange(6), [26, 22, 18, 18, 18, 18])
SPLITS = ["train", "train", "train", "validation", "test", None] * 20


def embeddings(seed=0):
    """A tight cluster for each kind of utterance."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(6, 12))[KINDS] + 0.05 * rng.normal(size=(len(KINDS), 12))


def walk(points, answers=None):
    """The rows as they would be offered, each answered in turn."""
    answers = list(answers or [None] * len(SPLITS))
    rows = [Row("", "", split=split) for split in SPLITS]
    choose = InformativeOrder(rows, answers, lambda pool, _: {index: points[index] for index in pool if index != 1})
    offered = [-1]
    while (index := choose(answers, offered[-1])) is not None:
        answers[index] = "validate"
        offered.append(index)
    return offered[1:]


def test_every_kind_comes_before_any_comes_twice_and_the_commonest_first():
    first = KINDS[list(islice(most_informative(embeddings()), 6))]
    assert sorted(first) == list(range(6)) and first[0] == 0
    after_three = list(islice(most_informative(embeddings(), known=3), 8))
    assert after_three[:3] == [0, 1, 2] and sorted(KINDS[after_three[3:]]) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("pool", [20, 2000])
def test_held_out_rows_come_in_one_shuffle_whatever_the_model_hears(monkeypatch, pool):
    monkeypatch.setattr(order_module, "POOL", pool)
    one, other = walk(embeddings(0)), walk(embeddings(1)[::-1])
    assert sorted(one) == sorted(other) == list(range(len(SPLITS))) and one != other
    held = [[(place, row) for place, row in enumerate(rows) if SPLITS[row] != "train"] for rows in (one, other)]
    assert held[0] == held[1]
    assert 10 <= sum(place < 30 for place, _ in held[0]) <= 20
    assert [row for _, row in held[0]] != sorted(row for _, row in held[0])


def test_a_restart_goes_on_from_what_is_answered():
    whole = walk(embeddings())
    answers = ["non-validate" if index in whole[:25] else None for index in range(len(SPLITS))]
    assert walk(embeddings(), answers)[:10] == whole[25:35]


def test_a_model_needs_the_held_out_rows_named(tmp_path, capsys):
    assert main(["annotate", str(write_draft(tmp_path)), "--model"]) == 1
    assert "First run: valtiming data split" in capsys.readouterr().err
