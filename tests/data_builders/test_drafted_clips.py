"""Which reply belongs to an utterance, and where its clip ends."""

import json
import random
from pathlib import Path

import pytest

from mini_corpora import write_audio, write_csv
from valtiming.cli import main
from valtiming.data_builders.corpus import read_corpus
from valtiming.data_builders.drafting.replies import Utterance, find_backchannels, find_exchanges
from valtiming.formats.tables import read_table


def clips(*said, mono=False):
    """(end, replies) for each of a's utterances."""
    dialogue = [Utterance(Path("a.wav"), *line, who, None if mono else "ab".index(who)) for who, *line in said]
    return [(e.end, " ".join(e.replies)) for e in find_exchanges(dialogue, 5) if e.utterance.speaker == "a"]


def test_only_the_utterance_before_the_reply_gets_it():
    assert clips(("a", 0, 1, ""), ("a", 2, 3, ""), ("b", 3.5, 5, "x"), ("a", 6, 7, "")) == [(1, ""), (3, "x"), (7, "")]


def test_a_reply_may_come_in_pieces_round_a_backchannel():
    assert clips(("a", 0, 2, ""), ("b", 2.2, 3, "x"), ("a", 2.5, 2.8, ""), ("b", 3.5, 5, "y")) == [
        (2, "x y"),
        (2.8, ""),
    ]


def test_a_late_reply_and_the_speakers_own_words_do_not_count():
    assert clips(("a", 0, 1, ""), ("b", 7, 8, "x")) == [(1, "")]
    assert clips(("a", 0, 1, "x"), ("a", 1.5, 2, "y"), ("b", 2, 3, "z")) == [(1, ""), (2, "z")]


def test_on_its_own_channel_a_clip_is_cut_only_at_the_last_moment():
    assert clips(("a", 0, 4, ""), ("b", 1, 1.3, "x"), ("b", 3.5, 5, "y")) == [(3.5, "x y")]
    assert clips(("a", 0, 4, ""), ("b", 1, 1.3, "x")) == clips(("a", 0, 4, ""), ("b", 1, 5, "x")) == [(4, "x")]


def test_on_a_shared_channel_a_clip_never_holds_a_reply_that_counts():
    said = ("a", 0, 4, ""), ("b", 1, 1.3, "x"), ("b", 2, 2.3, "y"), ("b", 4.5, 5, "z")
    assert clips(*said, mono=True) == [(2, "y z")]


@pytest.mark.parametrize(
    ("said", "starts"),
    [
        ([("a", 0, 4), ("b", 1, 1.3), ("b", 3.8, 4.3)], [1, 3.8]),
        ([("a", 0, 2), ("b", 2.2, 2.6), ("a", 3, 3.4), ("b", 3.5, 3.9), ("a", 4, 6)], [2.2, 3.5]),
        ([("a", 0, 2), ("b", 2.6, 3.1), ("a", 3.8, 6)], []),  # an answer
        ([("a", 0, 2), ("b", 2.2, 2.6), ("b", 3, 6)], []),  # the start of a turn
        ([("a", 0, 2), ("b", 2.1, 2.5), ("a", 2.4, 2.9), ("b", 3, 5)], [2.1]),  # the speaker's last word stays
        ([("a", 0, 4), ("b", 1, 2)], []),
        ([("b", 0.2, 0.6), ("a", 1, 4), ("b", 5, 5.5)], [0.2, 5]),
        ([("a", 0, 0.5), ("b", 1, 1.5), ("a", 2, 2.5)], []),  # nobody says more
    ],
)
def test_backchannels_are_told_by_their_times(said, starts):
    dialogue = [Utterance(Path("a.wav"), start, end, "", who) for who, start, end in said]
    assert sorted(utterance.start for utterance in find_backchannels(dialogue)) == starts


def test_a_backchannel_gets_no_row_but_is_a_reply_in_every_draft(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "talk.wav", 10)
    said = [(0, 3, "a", "犬が死んで"), (2.6, 3.2, "b", "わかる"), (3.5, 6, "a", "それで"), (6.1, 6.4, "b", "うん")]
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", [*said, (6.5, 8, "a", "ね")])
    assert main(["data", "label", "talk.csv", "-o", "first.csv"]) == 0
    assert "(--backchannels keeps them): 2" in capsys.readouterr().err
    rows = read_table("first.csv").rows
    assert [(row["end"], row["reply"]) for row in rows] == [("2.6", "わかる"), ("6.0", "うん"), ("8.0", "")]
    assert rows[0]["label"] == "validate"
    assert main(["data", "label", "first.csv", "-o", "again.csv"]) == 0
    assert read_table("again.csv").rows == rows
    assert main(["data", "label", "first.csv", "-o", "all.csv", "--backchannels"]) == 0
    assert [row["speaker"] for row in read_table("all.csv").rows] == list("ababa")


def coin_toss(folder, seed, channels):
    """The listener starts at the same moments under every seed. A validation lasts longer than a nod."""
    moments, coin = random.Random(0), random.Random(seed)
    for talk in range(4):
        write_audio(folder / f"{talk}.wav", 300, channels, rate=4000)
        said = []
        for start in range(0, 300, 10):
            onset = start + moments.uniform(0.5, 4.5)
            text, seconds = coin.choice([("わかるよ、それは大変だったね", 1.8), ("うん", 0.3)])
            said += [(start, start + 4, 0, f"a{talk}", "…"), (onset, onset + seconds, channels - 1, f"b{talk}", text)]
        write_csv(folder / f"{talk}.csv", "start,end,channel,speaker,text", said)
    assert main(["data", "label", str(folder), "-o", str(folder / "metadata.csv")]) == 0
    return [row for row in read_corpus("folder", folder).rows if row.speaker.startswith("a")]


@pytest.mark.parametrize("channels", [1, 2])
def test_what_the_listener_says_moves_no_clip(tmp_path, channels):
    first, second = (coin_toss(tmp_path / str(seed), seed, channels) for seed in (1, 2))
    assert 40 < sum(one.label != other.label for one, other in zip(first, second, strict=True)) < 80
    assert [(row.start, row.end) for row in first] == [(row.start, row.end) for row in second]
    table = tmp_path / "1" / "metadata.csv"
    assert main(["data", "label", str(table), "-o", str(table.with_name("again.csv"))]) == 0
    ends = [sorted(row["end"] for row in read_table(path).rows) for path in (table, table.with_name("again.csv"))]
    assert ends[0] == ends[1]


def test_in_a_labelled_table_a_short_last_reply_cuts_as_a_long_one_does(tmp_path):
    write_audio(tmp_path / "talk.wav", 20)
    rows = [(0, 4, "a", 1), (3.5, 6, "b", ""), (10, 14, "a", 0), (13.5, 13.8, "b", "")]
    write_csv(tmp_path / "talk.csv", "start,end,speaker,label", rows)
    assert [row.seconds for row in read_corpus("folder", tmp_path, ratios=(1, 0, 0)).rows] == [3.5, 3.5]


@pytest.mark.parametrize("trait", ["length", "channel", "speaker", None])
def test_the_check_names_what_alone_predicts_the_label(tmp_path, capsys, trait):
    rng, rows = random.Random(0), []
    for talk in range(8):
        write_audio(tmp_path / f"{talk}.wav", 200, 2, rate=4000)
        for turn in range(40):
            seconds, channel = rng.uniform(1, 4), turn % 2
            likely = {"length": seconds < 2, "channel": channel == 0, "speaker": talk % 2 == channel, None: True}[trait]
            label = int(rng.random() < (0.6 if likely else 0.05))
            rows.append((f"{talk}.wav", 5 * turn, 5 * turn + seconds, channel, f"{talk}-{channel}", label))
    write_csv(tmp_path / "metadata.csv", "file_name,start,end,channel,speaker,label", rows)
    assert main(["data", "check", str(tmp_path), "--json"]) == 0
    expected = {None: [], "channel": ["channel", "speaker"]}.get(trait, [trait])
    assert list(json.loads(capsys.readouterr().out)["shortcuts"]) == expected
    assert main(["data", "check", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert (f"the {trait} alone predicts the label" in printed) is bool(trait)
    assert ("No problems found" in printed) is not bool(trait)
