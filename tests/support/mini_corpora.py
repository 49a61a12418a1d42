"""Miniature corpora for the tests to write, in each layout that we read."""

import csv

import numpy as np
import soundfile

from valtiming.data_builders.schema import EMOTIONS, SENTIMENTS


def write_audio(path, seconds=1.0, channels=1, rate=8000, seed=0, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).uniform(-0.2, 0.2, (round(seconds * rate), channels))
    soundfile.write(path, noise, rate, subtype=subtype)
    return path


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def write_clips(folder, speakers, each=4, split=None):
    """`each` clips a speaker, with alternating labels."""
    rows = [(f"{name}_{n}.wav", name, n % 2, split or "") for name in speakers for n in range(each)]
    for row in rows:
        write_audio(folder / row[0], 0.1)
    write_csv(folder / "metadata.csv", "file_name,speaker,label,split", rows)
    return folder


def write_meld_st(folder):
    """Six speakers, each in all three of the published splits, and two rows of several speakers."""
    lines = [
        (name, emotion) for name in ["Ross", "Rachel", "Joey", "Monica", "Phoebe", "Gunther"] for emotion in range(3)
    ]
    lines += [("Ross and Rachel", 0), ("All", 1)]
    for first, (part, audio) in enumerate([("train", "train"), ("valid", "dev"), ("test", "test")]):
        rows = []
        for number, (speaker, kind) in enumerate(lines[first::3]):
            write_audio(folder / "ENG_JPN" / "JPN" / audio / f"{audio}_{number}.wav", 0.6, rate=16000, seed=number)
            rows.append((number, EMOTIONS[2 * kind], SENTIMENTS[kind], speaker, 0, number, 1, 1, "Oh!", "えっ！"))
        header = "id,emotion,sentiment,speaker,dia_id,utt_id,season,episode,English,Japanese"
        write_csv(folder / "ENG_JPN" / f"jpn_{part}.csv", header, rows)
    return folder


def write_jvnv(folder):
    root = folder / "jvnv_v1"
    for seed, speaker in enumerate(["F1", "F2", "M1", "M2"]):
        for emotion, session in [("happy", "regular"), ("sad", "free")]:
            clip = root / speaker / emotion / session / f"{speaker}_{emotion}_{session}_01.wav"
            write_audio(clip, 1.0, rate=48000, seed=seed + len(emotion), subtype="PCM_24")
    (root / "transcription.csv").write_text("happy_regular_01|あはは|あはは、やった\nsad_free_01||悲しい\n", "utf-8")
    return folder


def write_tesc(folder, pairs=7):
    """A two-channel session a pair, with two utterances a speaker."""
    rows = []
    for pair in range(pairs):
        write_audio(folder / "sessions" / f"{pair}.wav", 3.0, channels=2, seed=pair)
        for turn in range(4):
            times = round(0.7 * turn, 1), round(0.7 * turn + 0.6, 1)
            rows.append((f"sessions/{pair}.wav", *times, turn % 2, f"{pair}{'ab'[turn % 2]}", f"p{pair}", turn // 2))
    write_csv(folder / "metadata.csv", "file_name,start,end,channel,speaker,pair,label", rows)
    return folder


def write_textgrid(path, tiers, seconds=60):
    """Praat's short text format, from {tier: [(start, end, text), ...]}."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, seconds, "<exists>", len(tiers)]
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, seconds, len(intervals)]
        for start, end, text in intervals:
            lines += [start, end, f'"{text}"']
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path
