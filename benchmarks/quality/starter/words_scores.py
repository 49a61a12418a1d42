"""How the starter's words do on dialogues that they never learned from, and beside the voice.

FOLDER holds the tables of words_tables.py and speak.py. A rule made the typed dialogues' labels. JVNV is a folder of
that corpus with a metadata.csv of `file_name`, `emotion` and `text`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModel, AutoProcessor
from voice import RATES

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.cli import main as command
from valtiming.formats.tables import read_table

INPUTS = {"the voice": "voice_probability", "the words": "words_probability", "both": "probability"}


def agreement(detector: valtiming.Detector, clips: list[np.ndarray], texts: list[str], scores: dict) -> None:
    model, processor = (
        one.from_pretrained(detector.folder, trust_remote_code=True) for one in (AutoModel, AutoProcessor)
    )
    for name, keys in zip(INPUTS, (["audio"], ["text"], ["audio", "text"]), strict=True):
        rows = (
            {key: {"audio": clip, "text": text}[key] for key in keys} for clip, text in zip(clips, texts, strict=True)
        )
        with torch.inference_mode():
            plain = [model(**processor(**row, return_tensors="pt")).logits.softmax(-1)[0, 1].item() for row in rows]
        print(
            f"{name}: plain transformers and ONNX differ by {np.percentile(abs(plain - scores[name]), 95):.3f} at p95"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", metavar="FOLDER", type=Path)
    parser.add_argument("jvnv", metavar="JVNV", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    detector, model = valtiming.load(args.model), ["--model", args.model] if args.model else []
    for name in ("kokorochat", "esconv", "chat"):
        command(["evaluate", *model, "--data", str(args.tables / f"{name}.csv"), "--split", args.split])
    tasks = [detector.score(text=row["text"]) for row in read_table(args.tables / "tasks.csv").rows]
    print(f"task talk: {sum(np.array(tasks) >= detector.threshold)} of {len(tasks)} validate")

    fired: dict[tuple[str, str], list[bool]] = {}
    for row in read_table(args.tables / "spoken.csv").rows:
        score = detector.score(load_audio(args.tables / row["file_name"]), SAMPLE_RATE, row["text"])
        fired.setdefault((row["language"], row["news"]), []).append(score >= detector.threshold)
    for (language, news), flags in fired.items():
        print(f"{news} news in calm {language}: {sum(flags)} of {len(flags)} validate")

    rows = read_table(args.jvnv / "metadata.csv").rows
    clips, texts = [load_audio(args.jvnv / row["file_name"])[0] for row in rows], [row["text"] for row in rows]
    readings = [detector.analyze(clip, SAMPLE_RATE, text) for clip, text in zip(clips, texts, strict=True)]
    scores = {name: np.array([getattr(one, field) for one in readings]) for name, field in INPUTS.items()}
    for name, values in scores.items():
        print(f"JVNV, {name}: distress ROC-AUC {roc_auc_score([row['emotion'] in RATES for row in rows], values):.3f}")
    agreement(detector, clips, texts, scores)


if __name__ == "__main__":
    main()
