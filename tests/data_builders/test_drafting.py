import json

import numpy as np
import pytest
import soundfile

from mini_corpora import write_audio, write_csv, write_textgrid
from valtiming import ValTimingError
from valtiming.cli import main
from valtiming.data_builders.corpus import read_corpus
from valtiming.data_builders.drafting.phrases import PhraseList
from valtiming.formats.tables import read_table

PHRASES = PhraseList()
VALIDATING = """
それは大変だったね|わかるよ|心配ですよね|分かります。|わかるー|うん、わかるわかる
それ は 大変 だっ た ね|つらかったでしょう
それは辛いですね。どうしたの？
悔しいよねえ|大変だったね？|そう思うのは当然だよ|無理もないよ|よく頑張ったね|よかったね！
その気持ち、よくわかります|腹が立つよね|びっくりしたよね|不安になりますよね|それは悲しい|そうですね、大変でしたね
that must be hard|That must’ve been really scary.|Okay. That sounds so frustrating. What happened next?
I can understand why you feel that way|<UNIN/> Sorry to hear that.|No wonder you're upset|It's normal to feel like that
That must be hard, how long has it been?|You must be exhausted|I totally understand|What a relief!
疲れてしまいますよね|気がかりですよね|そりゃ怒るよ|Oh no, I'm so sorry|It sounds like you feel stuck
それはへこむわ|めっちゃ腹立つやん
不安で、夜も眠れないんですね|ずっと我慢してこられたのですね|さぞお辛かったと思います
thats awful what happened?|I bet you're proud
そりゃムカつくよね|しんどかったなあ|えー、ひどい|怖かったろうね
You're doing your best|I'd be furious too|That's understandable
"""
NOT_VALIDATING = """
そうですね|うん|はい、わかりました|わからない|わからないよ|分かりません|わかる？|わかりますか|行けばわかるよ|わかるように話して
大変だった？|大変でしたか|心配ですか？|心配しないで|心配ないよね|大変じゃないよね|休んだほうがいいよ|大変申し訳ありません|いいですね
言えばよかったね|そうなんだ|なるほど|つらくないね|わかるわけないよ|それは大変だったの？|痛いなら病院に行って
心配するな|焦らないで
okay|yeah|Was that hard?|do you think that must be hard|You should see a doctor.|I don't understand|I understand
Sorry, could you say that again?|That must be hardware|That sounds great|That's hard to say|It must be booked today
If that sounds difficult then call me|how hard was it|It's not that bad|I don't know why you feel that way
すごく不安だったんだよ|本当につらかった時期があって|私は心配している|めっちゃ怖くてさ|それで落ち込んじゃって
何が不安ですか|頑張ってくださいね
どちらにいらっしゃるんですね|機嫌がいいんですね|不安がなくなるといいですね
I was so scared|I had a really hard time|I hope it is not painful
What makes you anxious?|Sorry for the delay|Congratulations!|Oh no|Wow, that is awesome
"""


@pytest.mark.parametrize(("replies", "validates"), [(VALIDATING, True), (NOT_VALIDATING, False)])
def test_the_phrase_list(replies, validates):
    replies = replies.strip().replace("\n", "|").split("|")
    assert [reply for reply in replies if bool(PHRASES.match(reply)) != validates] == []


@pytest.mark.timeout(30)
@pytest.mark.parametrize("stuck", ["really ", "so very ", "oh ", "さんは", "本当に", "不安で、"])
def test_a_word_that_whisper_repeats_without_end_does_not_hang_the_list(stuck):
    assert PHRASES.match(stuck * 400) is None


def test_a_users_own_list(tmp_path, capsys):
    assert main(["data", "phrases"]) == 0
    (tmp_path / "p.txt").write_text(capsys.readouterr().out + "[mine]\nDas tut mir leid\nほんまやなあ。\n", "utf-8")
    mine = PhraseList(tmp_path / "p.txt")
    assert [mine.match(reply) for reply in ["Oh, das tut mir leid.", "ほんまやなあ", "わかるよ"]] == [
        "mine: das tut mir leid",
        "mine: ほんまやなあ",
        "shares the feeling: わかるよ",
    ]


def test_a_phrase_may_hold_a_comma_and_a_veto_still_covers_its_clause(tmp_path):
    (tmp_path / "p.txt").write_text("oh no, poor you\nso sad\n[never]\n^is it\n")
    replies = ["Oh no ,poor you!", "Well, is it so sad?", "Is it over, so sad"]
    assert [PhraseList(tmp_path / "p.txt").match(reply) for reply in replies] == [
        "phrase: oh no, poor you",
        None,
        "phrase: so sad",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a\n(b", "p.txt:2: not a regular"), ("{x}", "not defined"), ("a|", "every reply"), ("# a", "no validating")],
)
def test_a_faulty_list_is_refused(tmp_path, text, message):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(ValTimingError, match=message):
        PhraseList(tmp_path / "p.txt")


SAID = [(0, 1, "Aiko", "=my dog died"), (1.5, 2.5, "Ben", "That must be hard."), (3, 4, "Aiko", "yes")]


def write_talk(path):
    """Aiko is on the right channel, and is heard faintly on the left."""
    samples = np.zeros((5 * 8000, 2))
    for start, end, speaker, _ in SAID:
        tone = np.sin(np.arange((end - start) * 8000))[:, None]
        samples[int(start * 8000) : int(end * 8000)] = tone * ([0.05, 0.5] if speaker == "Aiko" else [0.2, 0.02])
    soundfile.write(path, samples, 8000)


def label(folder, *arguments):
    assert main(["data", "label", str(folder), "--output", str(folder / "metadata.csv"), *map(str, arguments)]) == 0
    return read_table(folder / "metadata.csv").rows


@pytest.mark.parametrize("form", ["table", "textgrid", "a textgrid a speaker", "audacity", "words"])
def test_a_transcript_becomes_a_corpus(tmp_path, form):
    write_talk(tmp_path / "talk.wav")
    (tmp_path / "notes.txt").write_text("Recorded in May.")
    tiers = {name: [(start, end, text) for start, end, who, text in SAID if who == name] for name in ("Aiko", "Ben")}
    if form == "table":
        write_csv(tmp_path / "talk.csv", "Start,End,Speaker,Transcript", SAID[::-1])
    elif form == "textgrid":
        write_textgrid(tmp_path / "talk.TextGrid", tiers)
    elif form == "a textgrid a speaker":
        for name, intervals in tiers.items():
            write_textgrid(tmp_path / f"talk_{name}.TextGrid", {"Speaker": intervals})
    elif form == "audacity":
        (tmp_path / "talk.txt").write_text("".join(f"{s}\t{e}\t{who}: {text}\n" for s, e, who, text in SAID))
    else:
        words = [
            {"speaker": who, "word": word, "start": start + n / len(split), "end": start + (n + 1) / len(split)}
            for start, _, who, text in SAID
            for split in [text.split()]
            for n, word in enumerate(split)
        ]
        (tmp_path / "talk.json").write_text(json.dumps(words, indent=1))
    first, *others = label(tmp_path)
    assert first == {
        "file_name": "talk.wav", "start": "0.0", "end": "1.0", "channel": "1", "speaker": "Aiko", "pair": "",
        "label": "validate", "labelled_by": "rule", "text": "=my dog died", "reply": "That must be hard.",
        "rule": "names the feeling: must be hard",
    }  # fmt: skip
    assert [(row["channel"], row["rule"]) for row in others] == [("0", "no phrase matched"), ("1", "no reply")]
    corpus = read_corpus("folder", tmp_path, ratios=(1, 0, 0))
    assert ([row.label for row in corpus.rows], corpus.problems) == ([1, 0, 0], [])
    assert len(corpus.notes["labels made by rule"]) == 3


def test_ordinary_stereo_gets_no_channels(tmp_path):
    write_audio(tmp_path / "talk.wav", 5, channels=2)
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", SAID)
    assert {row["channel"] for row in label(tmp_path)} == {""}


def test_a_recording_a_speaker_makes_one_pair(tmp_path):
    for name in ("Aiko", "Ben"):
        write_audio(tmp_path / f"talk_{name}.wav", 5)
        write_csv(tmp_path / f"talk_{name}.csv", "start,end,speaker,text", [row for row in SAID if row[2] == name])
    assert [(row["file_name"], row["pair"], row["label"]) for row in label(tmp_path)][:2] == [
        ("talk_Aiko.wav", "talk", "validate"),
        ("talk_Ben.wav", "talk", "non-validate"),
    ]


def test_speakers_are_named_from_a_table_and_one_can_be_kept(tmp_path):
    write_talk(tmp_path / "talk.wav")
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", SAID)
    names = write_csv(tmp_path / "speakers.csv", "file_name,channel,speaker", [("talk.wav", 1, "P07")])
    assert [row["speaker"] for row in label(tmp_path, "--speakers", names, "--only", "p07")] == ["P07", "P07"]


def test_corrections_are_not_overwritten_and_a_draft_serves_as_a_transcript(tmp_path, capsys):
    write_talk(tmp_path / "talk.wav")
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", SAID)
    rows, table = label(tmp_path), str(tmp_path / "metadata.csv")
    assert main(["data", "label", str(tmp_path), "-o", table]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert label(tmp_path, "--overwrite") == rows
    assert main(["data", "label", table, "-o", str(tmp_path / "again.csv")]) == 0
    assert read_table(tmp_path / "again.csv").rows == rows


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("start,end,speaker,text", [*SAID, (4, 5, "Cy", "hi")], "expected two speakers, and the transcript has 3"),
        ("start,end,speaker,text", [*SAID, (5, 4, "Ben", "hi")], "talk.csv:5: the end (4) is not after"),
        ("start,end,who,text", SAID, "needs a 'speaker' or a 'channel' column"),
    ],
)
def test_a_faulty_transcript_is_refused_and_nothing_is_written(tmp_path, capsys, header, rows, message):
    write_csv(tmp_path / "talk.csv", header, rows)
    assert main(["data", "label", str(tmp_path), "-o", str(tmp_path / "out.csv")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_a_mono_recording_with_no_transcript_is_named_and_the_rest_are_labelled(tmp_path, capsys):
    write_audio(tmp_path / "mono.wav")
    write_talk(tmp_path / "talk.wav")
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", SAID)
    assert main(["data", "label", str(tmp_path), "-o", str(tmp_path / "out.csv")]) == 1
    assert "mono.wav: no transcript, and not two channels" in capsys.readouterr().err
    assert len(read_table(tmp_path / "out.csv").rows) == 3
