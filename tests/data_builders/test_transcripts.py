"""Transcripts as each tool saves them, through `valtiming data label` and `--segments`."""

import json
import re
import unicodedata

import numpy as np
import pytest

import speech
from mini_corpora import write_audio, write_csv
from saved_talks import NAMES, TALK, eaf, rttm, segments, srt, table, textgrid, tier, vtt, whisper
from saved_talks import words as timed
from valtiming.cli import main
from valtiming.data_builders.drafting.whisper import Transcriber
from valtiming.formats.segments import load_segments
from valtiming.formats.tables import read_table

AIKO, BEN = map(tier, NAMES)
ALIGNED = {f"{name} - {kind}": tier(name, True) for name in NAMES for kind in ("words", "phones")}
LINES = [f"{name}: {text}" for name, _, _, text in TALK]
SAVED = {
    "WhisperX.json": whisper(),
    "a segment of no length.json": json.dumps([*segments(), {"start": 9, "end": 9, "text": "", "speaker": "Ben"}]),
    "whisper-cpp.json": json.dumps(
        {
            "transcription": [
                {"offsets": {"from": round(1000 * start), "to": round(1000 * end)}, "text": text, "speaker": name}
                for name, start, end, text in TALK
            ]
        }
    ),
    "WhisperX.srt": srt(),
    "Windows.srt": "\ufeff" + srt("<i>{0}: {1}</i>").replace("\n", "\r\n"),
    "Meet.srt": srt("({0})\n{1}"),
    "Japanese colon.srt": srt("{0}：{1}") + "5\n00:00:09,200 --> 00:00:09,900\n[door closes]\n",
    "Teams.vtt": vtt(),
    "old Mac.vtt": vtt().replace("\n", "\r"),
    "Zoom.vtt": vtt("{0}: {1}"),
    "a sound before the name.srt": srt("{0}: {1}").replace("Ben: that", "[sighs] Ben: that"),
    "a sound after the name.srt": srt("{0}: {1}").replace("Ben: I", "Ben (laughing): I"),
    "a sound before a name in brackets.srt": srt("[{0}] {1}").replace("[Ben] that", "[sighs] [Ben] that"),
    "ruby.vtt": vtt().replace("hard", "<ruby>ha<rp>(</rp><rt>はー</rt><rp>)</rp></ruby>rd"),
    "scrolling.srt": srt("{1}", [(*line[:3], "\n".join(LINES[max(n - 1, 0) : n + 1])) for n, line in enumerate(TALK)]),
    "durations.csv": "speaker,onset,duration,text\n" + "".join(f"{n},{a},{b - a:.1f},{t}\n" for n, a, b, t in TALK),
    "a quotation mark.tsv": table("\t").replace("my dog", '"my dog"'),
    "aligner.TextGrid": textgrid(ALIGNED),
    "pauses.TextGrid": textgrid({f"{name} - words": tier(name, True, "sp") for name in NAMES}),
    "exponent.TextGrid": textgrid({"Aiko": [(0, "6.25e-05", ""), ("6.25e-05", 0.5, ""), *AIKO[1:]], "Ben": BEN}),
    "video origin.eaf": eaf([("cam.mp4", "video/mp4", 6000), ("talk.wav", "audio/x-wav", 0)]),
    "child tiers.eaf": eaf(children=["ft", "tx"]),
}
DIVIDED = [("Aiko", 0.5, 1.2000001, "my dog"), ("Aiko", 1.2, 2.0, "died"), *TALK[1:]]
FIRST, SECOND, *OTHERS = segments()
RUN_ON = {"end": 4.6, "text": FIRST["text"] + SECOND["text"], "words": FIRST["words"] + SECOND["words"]}
PIECES = {
    "rounding.TextGrid": textgrid({"Aiko": [*(row[1:] for row in DIVIDED[:2]), *AIKO[2:]], "Ben": BEN}),
    "a cue that goes on.srt": srt("{0}: {1}", DIVIDED).replace("Aiko: died", "died"),
    "a segment that runs into the reply.json": json.dumps([FIRST | RUN_ON, *OTHERS]),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    return tmp_path / "in"


@pytest.fixture
def put(folder):
    """Saves files by name, with a mono recording unless another is there."""

    def put(files):
        for name, text in files.items():
            (folder / name).write_bytes(text.encode())
        if not list(folder.glob("*.wav")):
            write_audio(folder / "talk.wav", 10)

    return put


@pytest.fixture
def whisper_hears(monkeypatch):
    """Whisper is replaced by one that writes down the lines of TALK, in the order given."""

    def hears(*lines):
        texts = iter(TALK[line][3] for line in lines)
        monkeypatch.setattr(
            Transcriber, "_write", lambda _, windows, __: ("en", [next(texts) for w in windows for _ in w])
        )

    return hears


def label(*arguments):
    assert main(["data", "label", *(arguments or ["."]), "-o", "../out.csv"]) == 0
    return read_table("../out.csv").rows


def refusal(capsys, *arguments):
    assert main(["data", "label", *(arguments or ["."]), "-o", "../out.csv"]) == 1
    return capsys.readouterr().err


def assert_is_the_talk(rows, within=0.0, column="speaker", names=NAMES):
    assert [(row[column], row["text"].replace('"', "")) for row in rows] == [
        (names[NAMES.index(name)], text) for name, _, _, text in TALK
    ]
    times = [float(row[key]) for row in rows for key in ("start", "end")]
    assert times == pytest.approx([time for line in TALK for time in line[1:3]], abs=within)
    assert [row["label"] for row in rows] == ["validate", *["non-validate"] * 3]


def voices():
    """Aiko's and Ben's speech at the times of TALK, each heard faintly by the other's microphone."""
    samples = np.zeros((2, 10 * speech.RATE), np.float32)
    for name, start, end, _ in TALK:
        length = round((end - start) * speech.RATE)
        samples[NAMES.index(name), round(start * speech.RATE) :][:length] = speech.utterance(1)[:length]
    return samples + 0.1 * samples[::-1]


@pytest.mark.parametrize("form", SAVED | PIECES)
def test_each_form_gives_the_labels_of_a_clean_transcript(put, form):
    put({f"talk.{form.rpartition('.')[2]}": (SAVED | PIECES)[form]})
    assert_is_the_talk(label())


@pytest.mark.parametrize("form", [*SAVED, "a diariser.rttm"])
def test_each_form_gives_the_same_segments(put, form):
    name = f"talk.{form.rpartition('.')[2]}"
    put({name: SAVED.get(form, rttm().replace("\n", " checked\n", 1))})
    found = load_segments(f"{name}#Aiko,Ben" if "exponent" in form else name, audio="talk.wav")
    assert [(segment.speaker, segment.start, segment.end) for segment in found] == [line[:3] for line in TALK]
    words = [None if "rttm" in form else line[3] for line in TALK]
    assert [segment.text and segment.text.replace('"', "") for segment in found] == words


@pytest.mark.parametrize(
    "texts", [["validate (0.830, sadness)", "non-validate (0.100)"], ["1", "0"], ["A", "B"], ["発話", "発話"]]
)
def test_a_tier_of_labels_or_marks_gives_the_model_no_words(put, texts):
    put({"talk.TextGrid": textgrid({"labels": [(n, n + 1, text) for n, text in enumerate(texts)]})})
    assert [segment.text for segment in load_segments("talk.TextGrid")] == [None, None]


@pytest.mark.parametrize(
    ("cues", "speakers"),
    [
        (["愛子:犬が", "健:いつ?", "愛子:3日前です", "健:12時ごろ?"], "愛子,健,愛子,健"),
        (
            ["Speaker 1: hi", "Speaker 2: when?", "Speaker 1:3 days ago", "at 3:30"],
            "Speaker 1,Speaker 2,Speaker 1,Speaker 1",
        ),
        (["ann rowe: hi", "Bo Lind: yes", "ann rowe: so", "and so on"], "ann rowe,Bo Lind,ann rowe,ann rowe"),
        (["Bo: hi", "ann: yes", "Bo: so", "and so on"], "Bo,ann,Bo,Bo"),
        (["Bo: hi", "Ann: yes", "the thing is: no", "bo: well"], "Bo,Ann,Ann,Bo"),
        (["[Bo] hi", "[laughs] yes", "[Ann] no", "[laughs] so"], "Bo,Bo,Ann,Ann"),
        (["Bo (Kobe): hi", "Bo (Nara): yes", "so", "Bo (Kobe): no"], "Bo (Kobe),Bo (Nara),Bo (Nara),Bo (Kobe)"),
        (["Bo: yes", "Ann: no", "Ann: no", "Ann: no"], "Bo,Ann,Ann,Ann"),
    ],
)
def test_each_cue_goes_to_its_speaker(put, cues, speakers):
    put({"talk.srt": srt("{1}", [("", 2 * n, 2 * n + 1, cue) for n, cue in enumerate(cues)])})
    assert ",".join(segment.speaker for segment in load_segments("talk.srt")) == speakers


@pytest.mark.parametrize(
    ("times", "span"), [("0:0:7.90 --> 0:0:9.480", (7.09, 9.48)), ("0:0:7.5 --> 0:0:9.25", (7.5, 9.25))]
)
def test_unpadded_times(put, times, span):
    put({"talk.vtt": f"WEBVTT\n\n{times}\n<v Bo>Yeah.\n"})
    assert [(segment.start, segment.end) for segment in load_segments("talk.vtt")] == [span]


def test_automatic_captions_give_each_line_once(put):
    cue = "00:00:{:06.3f} --> 00:00:{:06.3f}\n{}\n{}\n\n".format
    text, before = "WEBVTT\nKind: captions\n\n", " "
    for start, line in enumerate(["my dog", "yes", "yes", "he died"]):
        text += cue(start, start + 0.99, before, line.replace(" ", f"<00:00:0{start}.500><c> "))
        text, before = text + cue(start + 0.99, start + 1, line, " "), line
    put({"talk.vtt": text})
    found = [(segment.start, segment.text) for segment in load_segments("talk.vtt")]
    assert found == [(0, "my dog"), (1, "yes"), (2, "yes"), (3, "he died")]


def test_a_chunk_with_no_end_runs_to_the_next_or_to_the_recordings_end(put):
    chunks = [{"text": text, "timestamp": [start, None]} for _, start, _, text in TALK]
    put({"talk.json": json.dumps({"chunks": chunks}), "talk.rttm": rttm()})
    assert_is_the_talk(label())
    assert [segment.end for segment in load_segments("talk.json")] == [2.6, 5.2, 8, None]


@pytest.mark.parametrize(
    ("name", "chat"), [("chat.txt", "00:00:03\tBen:\thello\n"), ("chat.csv", "time,name,message\n3,Ben,hello\n")]
)
def test_a_meetings_chat_is_no_transcript(put, name, chat):
    put({"talk.transcript.vtt": vtt(), name: chat})
    assert_is_the_talk(label())


@pytest.mark.parametrize(("name", "indent"), [("talk.json", 2), ("talk.json", None), ("talk.docx", 2)])
def test_another_tools_transcript_is_refused_with_the_kinds_that_are_read(put, capsys, name, indent):
    put({name: json.dumps({"results": {"utterances": segments()}}, indent=indent)})
    assert main(["detect", "talk.wav", "--segments", name]) == 1
    assert "Those are SRT, WebVTT" in capsys.readouterr().err
    assert "Those are SRT, WebVTT" in refusal(capsys, name)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("talk.TextGrid", textgrid({"words": tier("Aiko", True), "phones": tier("Aiko", True)}), "nobody replies"),
        ("talk.csv", table(scale=1000), "milliseconds"),
        ("talk.csv", table(scale=3), "but .*talk.wav lasts 10.00 s"),
        ("talk.json", whisper(named=False), "talk.rttm beside it"),
        ("talk.srt", srt("{1}").replace("I see", "The thing is: no"), "talk.rttm beside it"),
        ("talk.srt", srt().replace("00:00:02,600 -->", "2.6 -->"), "3 cues were read, where 4"),
        ("talk.srt", srt().replace("I see", "I see\n[Aiko]: yes"), "Ben and Aiko share the cue at 8 s"),
        ("talk.srt", srt().replace("I see", "I see. [Aiko]: yes"), "Ben and Aiko share the cue at 8 s"),
        ("talk.srt", srt().replace("[Ben]: I see", "and old\n[Ben]: I see"), "Aiko and Ben share the cue at 8 s"),
        ("talk.TextGrid", '"Praat chronological TextGrid text file"\n0 10\n', "as an ordinary text file"),
        ("talk.vtt", vtt().replace("00:02.600", "00:02,600"), "3 cues were read, where 4"),
        ("talk.vtt", vtt().replace("00:02.600 --> 00:04.600 align:start\n", ""), "no times stand above"),
        ("talk.srt", srt().replace("00:00:02,600 --> 00:00:04,600\n", ""), "no times stand above"),
        ("talk.txt", "0\t1\tAiko: hi\n2\t3\tBen: hi\n4\t5\tso\n", "talk.txt:3: other labels name their speaker"),
        ("talk.srt", "", "no line gives a cue's times"),
        ("talk.rttm", rttm() + "SPEAKER talk 1 9.5\n", "talk.rttm:5: expected a line of RTTM"),
        ("talk.rttm", rttm(talk=[*TALK, ("Cy", 9.2, 9.8, "")]), "talk.rttm#Aiko,Ben"),
        ("talk.TextGrid", textgrid({"Aiko": AIKO, "Ben": BEN}).rpartition("intervals [")[0], "the end of the file"),
        ("talk.eaf", eaf(children=["gloss", "note"]), "which of the tiers gloss@Aiko, note@Aiko"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_read_right_is_refused_with_its_cause(put, capsys, folder, name, text, cause):
    put({name: text})
    assert re.search(cause, refusal(capsys))
    assert not (folder.parent / "out.csv").exists()


def test_an_rttms_turns_are_transcribed_and_its_speakers_can_be_chosen(put, whisper_hears):
    put({"talk.rttm": ";; by hand\n" + rttm("waveform", [*TALK, ("Cy", 9.2, 9.8, ""), ("Ben", 2.1, 2.117, "")])})
    whisper_hears(0, 2, 1, 3)
    assert_is_the_talk(label("talk.rttm#Aiko,Ben"))


@pytest.mark.parametrize("source", [".", "talk.wav", "talk.json"])
def test_an_rttm_gives_whispers_words_their_speakers(put, source):
    words = [word for segment in segments(named=False) for word in segment["words"]]
    one = {"start": 0, "end": 10, "text": " ".join(line[3] for line in TALK), "words": words}
    put({"talk.json": json.dumps({"segments": [one]}), "talk.rttm": rttm()})
    assert_is_the_talk(label(source))


def test_a_word_with_no_length_or_a_late_time_stays_in_its_sentence(put):
    chunks = [{"text": f" {word}", "timestamp": [a, b]} for _, *line in TALK for a, b, word in timed(*line)]
    chunks[1]["timestamp"] = [1.0, 1.0]
    chunks[2] = {"text": " died.", "timestamp": [1.0, 2.0]}
    chunks[3]["timestamp"] = [1.9, 2.2]
    chunks[6]["text"] += "."
    put({"talk.json": json.dumps({"chunks": chunks}), "talk.rttm": rttm()})
    rows = label(".", "--silence", "1")
    assert_is_the_talk([row | {"text": row["text"].rstrip(".")} for row in rows])


def test_a_persons_touching_intervals_stay_apart_where_a_capital_starts_the_second(put):
    put({"talk.TextGrid": textgrid({"Aiko": [(0.5, 1, "Um"), (1, 2, "My dog died")], "Ben": BEN})})
    assert [row["text"] for row in label()][:2] == ["Um", "My dog died"]


def test_channels_give_whispers_segments_their_speakers(put, folder):
    speech.write(folder / "talk.wav", voices())
    put({"talk.json": whisper(named=False, timed_words=False)})
    assert_is_the_talk(label(), 0.3, "channel", "01")


def test_whisperxs_many_formats_are_one_transcript_until_one_is_corrected(put, capsys):
    milliseconds = "start\tend\ttext\n" + "".join(f"{1000 * a:.0f}\t{1000 * b:.0f}\t{text}\n" for _, a, b, text in TALK)
    put({"talk.json": whisper(), "talk.srt": srt().replace("dog", "cat"), "talk.vtt": vtt(), "talk.tsv": milliseconds})
    assert "both transcribe it" in refusal(capsys)
    put({"talk.srt": srt(), "talk.txt": "[Aiko]: my dog died\n"})
    assert_is_the_talk(label())


@pytest.mark.parametrize("form", ["none", "one", "a file each", "diarised each", "one for both", "with the mix"])
def test_a_file_for_each_speaker_is_one_dialogue(put, folder, whisper_hears, form):
    for name, samples, rate in zip(NAMES, voices(), (16_000, 44_100), strict=True):
        speech.write(folder / f"talk_{name}.wav", samples, rate)
    own = {name: [("SPEAKER_00", *line[1:]) for line in TALK if line[0] == name] for name in NAMES}
    whisper_hears(*[1, 3] if form == "one" else [0, 2, 1, 3])
    if form == "one":
        put({"talk_Aiko.srt": srt("{1}", own["Aiko"])})
    elif form in ("a file each", "diarised each"):
        put({f"talk_{name}.json": whisper(own[name], named=form == "diarised each") for name in NAMES})
    elif form == "one for both":
        put({"talk.vtt": vtt()})
    elif form == "with the mix":
        speech.write(folder / "talk.wav", voices().mean(axis=0))
        speech.write(folder / "talk_Ben.flac", voices()[1])
    rows = label()
    assert_is_the_talk(rows, 0.3)
    assert [(row["file_name"], row["pair"]) for row in rows[:2]] == [
        (f"in/talk_{name}.wav", "in/talk") for name in NAMES
    ]


def test_a_meetings_video_and_sides_do_not_repeat_its_transcribed_mix(put, folder):
    for name in ("talk.wav", "talk.flac", "talk_Aiko.wav", "talk_Ben.wav"):
        write_audio(folder / name, 10)
    put({"talk.transcript.vtt": vtt()})
    assert_is_the_talk(label())


@pytest.mark.parametrize(
    ("names", "count", "shift", "cause"),
    [
        ("12", 5, 1, "lengths differ"),
        ("12", 4, 1, "take turns"),
        ("ab", 5, 1, "take turns"),
        ("ab", 4, 0, "take turns"),
    ],
)
def test_two_whole_recordings_are_not_taken_for_two_sides(folder, capsys, names, count, shift, cause):
    speech.write(folder / f"talk_{names[0]}.wav", speech.monologue(4, 0.4))
    speech.write(folder / f"talk_{names[1]}.wav", np.roll(speech.monologue(count, 0.4), shift * speech.RATE))
    assert cause in refusal(capsys)


def test_lively_sides_of_one_length_may_overlap_much(put, folder):
    for name, start in zip(NAMES, (0, 3), strict=True):
        write_audio(folder / f"talk_{name}.wav", 10)
        put({f"talk_{name}.srt": srt("{1}", [("", start, start + 6, "so.")])})
    assert [row["speaker"] for row in label()] == [*NAMES]


def test_a_json_table_with_words_keeps_its_recordings_and_channels(put, folder):
    write_audio(folder / "talk.wav", 10, channels=2)
    rows = [row | {"file": "talk.wav", "channel": NAMES.index(row["speaker"])} for row in segments()]
    put({"all.json": json.dumps(rows)})
    assert_is_the_talk(label(), column="channel", names="01")


def test_elans_origin_is_that_of_the_recording_that_is_there(put, folder):
    write_audio(folder / "talk.flac", 10)
    (folder / "talk.eaf").write_text(eaf([("talk.wav", "audio/x-wav", 6000), ("talk.flac", "audio/*", 0)]))
    assert_is_the_talk(label())


def test_one_person_has_one_name_however_it_is_spelled(put):
    names = iter(["Aikō", "Ben", unicodedata.normalize("NFD", "aikō"), "Ｂｅｎ"])
    put({"talk.vtt": vtt(talk=[(next(names), *line[1:]) for line in TALK])})
    assert_is_the_talk(label(), names=("Aikō", "Ben"))


def test_segments_of_another_recording_are_refused(put, folder, capsys):
    for name in ("talk.wav", "day2/talk.wav"):
        speech.write(folder / name, voices().mean(axis=0))
    put({"all.rttm": rttm("other"), "two.rttm": rttm("other", TALK[:1]) + rttm("talk", TALK[1:])})
    for name in ("other.wav", "day2/talk.wav"):
        write_csv(folder / "s.csv", "file_name,start,end", [(name, 0.5, 2)])
        assert main(["detect", "talk.wav", "--segments", "s.csv"]) == 1
        assert f"those of {name}, not of talk.wav" in capsys.readouterr().err
    assert main(["detect", "talk.wav", "--segments", "all.rttm"]) == 1
    assert main(["detect", "talk.wav", "--segments", "two.rttm#ben", "--format", "jsonl"]) == 0
    assert [json.loads(line)["end"] for line in capsys.readouterr().out.splitlines()] == [4.6, 9.0]
