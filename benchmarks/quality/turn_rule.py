"""Whether a turn that ends upset validates, and whether calm turns do. All on stand-in labels.

DATA holds corpora with a metadata.csv (file_name, speaker, emotion, split), and `calls` with word times in JSON.
The calm word is 0.3 to 0.7 s of the same speaker's neutral speech, after 0.4 s of pause. `--split validation` takes
every call but the last, and compares other rules. `--split test` takes the last call, and scores only `end_turn`.
"""

import argparse
import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

import valtiming
from valtiming import Decision
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.hearing_valtiming import sound_edges

PAUSE = np.zeros(round(0.4 * SAMPLE_RATE), np.float32)
LONG = 8  # sentences in a long calm turn
Turn = tuple[list[Decision], Decision | None]  # its utterances, and its own decision


def reached_by(share: float, end: float = np.inf):
    def rule(p: np.ndarray, seconds: np.ndarray) -> float:
        later = seconds.sum() - seconds.cumsum()
        return -np.quantile(-p, share, weights=np.clip(end - later, 0, seconds), method="inverted_cdf")

    return rule


OTHER_RULES = {
    "last utterance": lambda p, seconds: p[-1],
    "highest": lambda p, seconds: p.max(),
    "a third of all the speech": reached_by(1 / 3),
    **{f"a third of the last {end} s": reached_by(1 / 3, end) for end in (1.5, 2, 3)},
}


def speakers(data: Path, split: str) -> list[list[tuple[str, np.ndarray]]]:
    """Each speaker's clips, without the silence around them, and the emotion of each."""
    found = defaultdict(list)
    for table in sorted(data.glob("*/metadata.csv")):
        for row in csv.DictReader(table.read_text().splitlines()):
            if row.get("split") == split and row.get("emotion"):
                clip = load_audio(table.parent / row["file_name"])[0]
                start, end = sound_edges(clip)
                found[row["speaker"]].append((row["emotion"], clip[max(start, 0) : end]))
    return list(found.values())


def call_turns(path: Path) -> Iterator[tuple[np.ndarray, str]]:
    """A turn is a run of one speaker's words: its audio, and its transcript."""
    audio = load_audio(path)
    for speaker, run in groupby(json.loads(path.with_suffix(".json").read_text()), lambda word: word["speaker"]):
        words = list(run)
        start, end = max(words[0]["start"] - 0.3, 0), words[-1]["end"] + 0.3
        clip = audio["AB".index(speaker), round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        yield clip, " ".join(word["word"] for word in words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument("--model")
    args = parser.parse_args()
    detector, rng = valtiming.load(args.model), np.random.default_rng(0)

    def hear(parts: Sequence[np.ndarray], text: str | None = None) -> Turn:
        stream = detector.stream(SAMPLE_RATE)
        utterances = stream.feed(np.concatenate([PAUSE, *(piece for part in parts for piece in (part, PAUSE))]))
        return utterances + stream.end_utterance(), stream.end_turn(text)

    stories, trailed, single, long = [], [], [], []
    for clips in speakers(args.data, args.split):
        neutral = [clip for emotion, clip in clips if emotion == "neutral"]
        for emotion, clip in clips if neutral else []:
            _, turn = alone = hear([clip])
            if emotion == "neutral":
                single.append(alone)
            elif turn and turn.validate:
                word, *calm = (neutral[index] for index in rng.integers(len(neutral), size=1 + rng.integers(LONG + 1)))
                stories.append(hear([*calm, clip]))
                if stories[-1][1].validate:
                    trailed.append(hear([*calm, clip, word[: round(rng.uniform(0.3, 0.7) * SAMPLE_RATE)]]))
        for start in range(len(neutral) if len(neutral) >= LONG else 0):  # each sentence ends one
            long.append(hear([neutral[start - back] for back in range(LONG)]))
    *others, held_out = sorted((args.data / "calls").glob("*.opus"))
    calls = [turn for path in ([held_out] if args.split == "test" else others) for turn in call_turns(path)]

    sets = {
        f"0 to {LONG} calm sentences, then one that validates alone": stories,
        "those that validate, with a calm word added": trailed,
        "calm turns of one sentence": single,
        f"calm turns of {LONG} sentences": long,
        "turns of calls": [hear([clip]) for clip, _ in calls],
        "those, with their transcripts": [hear([clip], text) for clip, text in calls],
    }
    for name, turns in sets.items():
        turns = [(utterances, turn) for utterances, turn in turns if turn]
        count = sum(turn.validate for _, turn in turns)
        print(f"{name}: {count} of {len(turns)} validate ({count / max(len(turns), 1):.1%})")
        scores = [np.array([(one.probability, one.end - one.start) for one in heard]).T for heard, _ in turns if heard]
        for rule, probability in OTHER_RULES.items() if args.split == "validation" else []:
            print(f"  {rule}: {sum(probability(*one) >= detector.threshold for one in scores)}")


if __name__ == "__main__":
    main()
