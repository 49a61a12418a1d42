from mini_corpora import write_audio, write_csv
from valtiming.data_builders import load_corpus
from valtiming.data_builders.answers.makers import count_makers, makers_text
from valtiming.data_builders.schema import Row

ALL_TRAIN = {"ratios": (1, 0, 0)}


def test_the_dataset_says_who_made_each_label_and_the_count_names_nobody(tmp_path):
    cells = [(1, "Aiko"), (0, "Rule"), (0, "rule"), (1, "judge: some-model"), (0, ""), ("skip", "Aiko"), (1, "Ruler")]
    rows = [(write_audio(tmp_path / f"{n}.wav", 0.1).name, *rest) for n, rest in enumerate(cells)]
    write_csv(tmp_path / "metadata.csv", "file_name,label,Labelled by", rows)
    rows = [Row(**record) for record in load_corpus("folder", tmp_path, **ALL_TRAIN)["train"]]
    assert [row.labelled_by for row in rows] == ["Aiko", "Rule", "rule", "judge: some-model", None, "Ruler"]
    assert count_makers(rows) == {"people": 2, "rule": 2, "judge": 1, "unstated": 1}
    assert makers_text(count_makers(rows[:3])) == "1 by people, 2 by rule"
