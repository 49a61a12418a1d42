"""Trains the starter's words: a logistic regression on the mean of a frozen, pruned multilingual MiniLM.

TABLE is the train.csv of words_tables.py. FOLDER gets the backbone, its tokenizer and probe.npz, for join.py.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from tokenizers import Tokenizer
from transformers import AutoModel, PreTrainedTokenizerFast

from valtiming.formats.tables import read_table
from valtiming.hub.rounding import round_matrices
from valtiming.processing_valtiming import ValTimingProcessor
from valtiming.words_valtiming import MAX_TOKENS, NORMALIZER

BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LAYERS = 8
SPECIAL = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}  # the first four ids
COMMON_PIECES = 4000  # in Latin letters, for words that the table lacks
GOOD_NEWS = re.compile("glad|happy|proud|excited|thrilled|relieved|paid")  # in a rule; the starter is for bad news


def is_japanese(piece: str) -> bool:
    known = piece.encode("cp932", "replace").decode("cp932")  # Chinese has many characters that Japanese lacks
    return bool(re.fullmatch("[ぁ-ヿ一-鿿々0-9]+", known)) and not piece.isdigit()


def pruned(texts: list[str]) -> tuple[Any, ValTimingProcessor]:
    """The backbone with only the pieces of Japanese, and those of English that `texts` use or that are common."""
    whole = Tokenizer.from_pretrained(BACKBONE)
    whole.no_padding()
    stored = json.loads(whole.to_str())
    vocabulary = stored["model"]["vocab"]  # the commonest first
    pieces = [piece.removeprefix("▁") for piece, _ in vocabulary]
    used = whole.encode_batch([NORMALIZER.normalize_str(text) for text in texts])
    kept = {index for encoding in used for index in encoding.ids if pieces[index].isascii()}
    kept |= {*range(len(SPECIAL)), *(index for index, piece in enumerate(pieces) if is_japanese(piece))}
    kept |= {index for index, piece in enumerate(pieces) if re.fullmatch("[a-z0-9ß-öø-ÿāīūēō]", piece)}
    kept.update([index for index, piece in enumerate(pieces) if re.fullmatch("[a-z0-9]+", piece)][:COMMON_PIECES])
    order = sorted(kept)
    stored["model"]["vocab"] = [[vocabulary[index][0], round(vocabulary[index][1], 3)] for index in order]
    stored |= {"normalizer": None, "added_tokens": stored["added_tokens"][: len(SPECIAL)]}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(stored)), **SPECIAL)

    weights = AutoModel.from_pretrained(BACKBONE, num_hidden_layers=LAYERS)
    config, state = weights.config, weights.state_dict()
    config.update({"vocab_size": len(order), "max_position_embeddings": MAX_TOKENS, "pad_token_id": 1})
    for name, rows in (("word", order), ("position", slice(MAX_TOKENS))):
        state[f"embeddings.{name}_embeddings.weight"] = state[f"embeddings.{name}_embeddings.weight"][rows]
    backbone = AutoModel.from_config(config)
    backbone.load_state_dict(state)
    round_matrices(backbone)
    return backbone.half().float().eval(), ValTimingProcessor.from_backbone(tokenizer)


@torch.inference_mode()
def means(backbone: Any, rows: list[list[int]]) -> np.ndarray:
    """Rows of one length go together, so none is padded."""
    lengths, features = np.array(list(map(len, rows))), np.zeros((len(rows), backbone.config.hidden_size), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, 1 + len(alike) * length // 2048):
            with torch.autocast("cpu", torch.bfloat16):
                states = backbone(torch.tensor([rows[index] for index in batch])).last_hidden_state
            features[batch] = states.float().mean(1).numpy()
    return features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    args = parser.parse_args()
    rows = read_table(args.table).rows
    backbone, processor = pruned([row[column] for row in rows for column in ("text", "reply")])
    turns = [(ids, row) for row in rows if (ids := processor.token_ids(row["text"]))]
    features = means(backbone, [ids for ids, _ in turns])
    labels = [row["label"] == "validate" and not GOOD_NEWS.search(row["rule"]) for _, row in turns]
    scaler = StandardScaler().fit(features)
    probe = LogisticRegression(C=1e-4).fit(scaler.transform(features), labels)
    backbone.save_pretrained(args.output)
    processor.tokenizer.save_pretrained(args.output)
    weights = {"center": scaler.mean_, "scale": scaler.scale_, "weight": probe.coef_[0], "bias": probe.intercept_}
    np.savez(args.output / "probe.npz", **weights)
    print(f"{len(turns):,} turns, {sum(labels):,} validated; {backbone.config.vocab_size:,} pieces")


if __name__ == "__main__":
    main()
