import pytest

from mini_corpora import write_audio, write_csv
from valtiming.data_builders import load_corpus
from valtiming.data_builders.answers.makers import count_makers, makers_text
from valtiming.data_builders.answers.matching import match_rows
from valtiming.data_builders.answers.merging import TIED
from valtiming.data_builders.corpus import read_corpus
from valtiming.data_builders.schema import Row

ALL_TRAIN = {"ratios": (1, 0, 0)}
WORDS = {"v": "validate", "n": "non-validate", "s": "skip", ".": ""}
SHEET = "file_name,start,end,channel,speaker,label,labelled_by,labelled_at,saw_draft,draft_label,drafted_by"


@pytest.fixture
def talks(tmp_path):
    """Six utterances, drafted by rule."""
    write_audio(tmp_path / "talks" / "talk.wav", 14, channels=2)
    write_drafts(tmp_path / "talks" / "metadata.csv")
    return tmp_path / "talks"


def write_drafts(path, labels="vnvnvn", by="rule", shift=0.0):
    rows = [("talk.wav", 2 * n + shift, 2 * n + 1.5 + shift, 0, "ann", WORDS[x], by) for n, x in enumerate(labels)]
    return write_csv(path, "file_name,start,end,channel,speaker,label,labelled_by", rows)


def write_sheet(path, answers, by="Aiko", day=1, audio="talk.wav", channel=0, opinions=None):
    """In the form that version 0.1 wrote."""
    rows = []
    for n, answer in enumerate(answers):
        given = (WORDS[answer], by, f"2026-01-0{day}T00:00:00.000+00:00", "no") if answer != "." else ("",) * 4
        rows.append(
            (audio, 2 * n, 2 * n + 1.5, channel, "ann", *given, "validate", "rule", *[opinions] * bool(opinions))
        )
    return write_csv(path, SHEET + ",opinions" * bool(opinions), rows)


def labels(source, **options):
    """A letter for each utterance: a capital for a person's label, and a dot for none."""
    corpus = read_corpus("folder", source, **ALL_TRAIN, **options)
    assert corpus.problems == []
    letters = ["."] * 6
    for row in corpus.rows:
        letter = "nv"[row.label]
        letters[round(row.start / 2)] = letter if row.labelled_by in ("rule", None) else letter.upper()
    return "".join(letters)


def notes(source):
    return {what: len(rows) for what, rows in read_corpus("folder", source, **ALL_TRAIN).notes.items()}


def test_the_dataset_says_who_made_each_label_and_the_count_names_nobody(tmp_path):
    cells = [(1, "Aiko"), (0, "Rule"), (0, "rule"), (1, "judge: some-model"), (0, ""), ("skip", "Aiko"), (1, "Ruler")]
    rows = [(write_audio(tmp_path / f"{n}.wav", 0.1).name, *rest) for n, rest in enumerate(cells)]
    write_csv(tmp_path / "metadata.csv", "file_name,label,Labelled by", rows)
    rows = [Row(**record) for record in load_corpus("folder", tmp_path, **ALL_TRAIN)["train"]]
    assert [row.labelled_by for row in rows] == ["Aiko", "Rule", "rule", "judge: some-model", None, "Ruler"]
    assert count_makers(rows) == {"people": 2, "rule": 2, "judge": 1, "unstated": 1}
    assert makers_text(count_makers(rows[:3])) == "1 by people, 2 by rule"


def test_answers_win_over_drafts_by_the_folder_or_by_its_table(talks):
    write_sheet(talks / "labels.csv", "nvs.v.")
    assert labels(talks) == labels(talks / "metadata.csv") == labels([talks / "labels.csv", talks]) == "NV.nVn"
    assert notes(talks) == {"rows labelled skip, left out": 1, "labels made by rule": 2}
    assert labels(talks / "labels.csv") == "NV..V."
    (talks / "metadata.csv").rename(talks / "draft.csv")
    write_csv(talks / "speakers.csv", "file_name,channel,speaker", [("talk.wav", 0, "ann")])
    assert labels(talks) == "NV.nVn"
    (talks / "draft.csv").unlink()
    assert labels(talks) == "NV..V."


def test_answers_outlast_a_new_draft_whose_times_then_stand(talks):
    write_sheet(talks / "labels.csv", "nv....")
    write_drafts(talks / "metadata.csv", "v.vnvn", shift=0.2)
    assert labels(talks) == "NVvnvn"
    assert read_corpus("folder", talks, **ALL_TRAIN).rows[0].end == 1.7
    assert notes(talks) == {"labels made by rule": 4}


def test_people_vote_and_a_settled_answer_is_final(talks):
    write_sheet(talks / "labels.csv", "vvnsv.")
    write_sheet(talks / "labels-Ben.csv", "vnvv..", "Ben")
    assert labels(talks) == "V..VVn"
    assert notes(talks)[TIED] == 2
    write_sheet(talks / "answers" / "third.csv", ".nn...", "Chie", audio="../talk.wav")
    assert labels(talks) == "VNNVVn"
    write_sheet(talks / "differences.csv", ".vs", "Aiko", opinions="Aiko: validate; Ben: non-validate")
    assert labels(talks) == "VV.VVn"


def test_a_person_has_one_vote_which_is_their_latest(talks):
    write_sheet(talks / "labels.csv", "nv", day=2)
    write_sheet(talks / "labels copy.csv", "vn", "AIKO", day=1)
    write_drafts(talks / "metadata.csv", by="Aiko")
    assert labels(talks) == "NVVNVN"
    write_drafts(talks / "metadata.csv", by="edited")  # by whom is unknown, so it is no second opinion
    assert labels(talks) == "NVVNVN"
    write_drafts(talks / "metadata.csv", by="Ben")
    assert labels(talks) == "..VNVN"


def test_answers_that_the_drafts_lack_join_the_folder_but_not_a_named_table(talks):
    write_sheet(talks / "labels.csv", "vn.", channel=1)
    write_sheet(talks / "old" / "labels.csv", "vvv")
    assert [row.channel for row in read_corpus("folder", talks, **ALL_TRAIN).rows] == [0] * 6 + [1, 1]
    assert notes(talks)["answers whose recording is missing, left out"] == 3
    assert labels(talks / "metadata.csv") == "vnvnvn"
    assert notes(talks / "metadata.csv")["answers to utterances that the table does not list, left out"] == 2


def test_a_sheet_elsewhere_counts_when_it_is_named(talks):
    sheet = write_sheet(talks.parent / "mine" / "answers.csv", "nv", audio="../talks/talk.wav")
    assert labels([talks, sheet]) == "NVvnvn"


def test_the_drafts_split_stands_over_the_sheets_older_copy(talks):
    where = ("talk.wav", 0, 1, 0)
    write_csv(talks / "metadata.csv", "file_name,start,end,channel,label,split", [(*where, 1, "test")])
    rows = [(*where, "ann", 0, "", "train"), ("talk.wav", 4, 5, 0, "ann", 1, "", "train")]
    write_csv(talks / "labels.csv", "file_name,start,end,channel,speaker,label,labelled_at,split", rows)
    found = [(row.label, row.speaker, row.split) for row in read_corpus("folder", talks).rows]
    assert found == [(0, "ann", "test"), (1, "ann", "test")]


def test_a_sheet_is_read_in_its_own_encoding_or_refused(talks):
    sheet = write_sheet(talks / "labels.csv", "nv", "愛子")
    assert labels(talks, encoding="cp932") == "NVvnvn"
    sheet.write_bytes(sheet.read_text("utf-8").encode("cp932"))
    assert labels(talks, encoding="cp932") == "NVvnvn"
    assert "labels.csv: not utf-8" in read_corpus("folder", talks).problems[0]
    write_sheet(sheet, "nv").write_text(sheet.read_text().replace("non-validate", "maybe"))
    for source in (talks, sheet):
        assert sum("labels.csv:2: unknown label" in text for text in read_corpus("folder", source).problems) == 1


def test_another_label_column_is_read_as_it_stands_with_a_note(talks):
    write_sheet(talks / "labels.csv", "nv")
    table = talks / "metadata.csv"
    table.write_text(table.read_text().replace(",label,", ",timing,"))
    assert labels(talks, label_column="timing") == "vnvnvn"
    assert "answers not used" in read_corpus("folder", talks, label_column="timing", **ALL_TRAIN).notices()[0]
    drafts = read_corpus("folder", talks / "labels.csv", label_column="draft_label").rows
    assert count_makers(drafts)["people"] == 0


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(10, 14, 0, "a")], {0: 0}),
        ([(10.2, 14.3, None, None)], {0: 0}),
        ([(10, 11, 0, "a")], {0: 0}),  # cut short at a reply
        ([(10, 12, 0, None), (12.5, 14.1, 0, None)], {1: 0}),  # in two pieces
        ([(10, 14, 0, "P01")], {0: 0}),  # renamed
        ([(10, 14, 1, "a")], {}),
        ([(13.5, 14, 0, "b")], {}),  # the listener's backchannel
        ([(11, 12, 0, "a")], {}),
        ([(13.9, 14.4, 0, "a")], {}),
        ([(None, None, 0, "a")], {}),
    ],
)
def test_which_rows_are_the_same_utterance(rows, expected):
    known = [Row("/talk.wav", "", 10, 14, channel=0, speaker="a"), Row("/other.wav", "", 10, 14)]
    given = [Row("/talk.wav", "", start, end, channel=channel, speaker=who) for start, end, channel, who in rows]
    assert match_rows(given, known) == expected
