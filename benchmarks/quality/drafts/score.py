"""The precision and recall of drafted labels on listeners' real replies, against model-labelled samples.

FOLDER holds kokorochat.tar.xz and real-persona-chat.tar.xz (the corpora's JSON dialogues), esconv.csv.xz (`reply` and
`strategy`) and empathetic-dialogues.csv.xz (`utterance`, `reply` and the `intents` of EmpatheticIntents).
Work on the development sample. Rules that were fitted to the test sample's errors can no longer be scored on it.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from samples import shuffled, table
from scipy.stats import binomtest

from valtiming.data_builders.drafting.phrases import PhraseList

LANGUAGES = {"Japanese": ("kokorochat", "real_persona_chat"), "English": ("esconv", "empathetic_dialogues")}
STRATEGIES = ("Reflection of feelings", "Affirmation and Reassurance", "Questions")


def share(flags: Sequence[bool]) -> str:
    """With Wilson's 95% interval."""
    low, high = binomtest(sum(flags), len(flags)).proportion_ci(method="wilson")
    return f"{sum(flags) / len(flags):.3f} ({low:.2f}-{high:.2f})"


def report(name: str, answers: Sequence[tuple[bool, bool]]) -> None:
    found = [drafted for label, drafted in answers if label]
    right = [label for label, drafted in answers if drafted]
    print(f"{name}: {len(answers)} replies, {len(found)} validate; precision {share(right)}, recall {share(found)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--sample", choices=("development", "first-test", "test"), default="development")
    parser.add_argument("--phrases", metavar="FILE")
    args = parser.parse_args()
    phrases = PhraseList(args.phrases)
    labels = json.loads(Path(__file__).with_name("labels.json").read_bytes())[args.sample]
    for language, corpora in LANGUAGES.items():
        pooled = []
        for corpus in corpora:
            replies = shuffled(args.folder, corpus, args.sample != "development")[slice(*labels[corpus]["read"])]
            validating = set(labels[corpus]["validating"].split())
            if not validating <= {name for name, _ in replies}:
                parser.error(f"{corpus} is not the selection that was labelled")
            answers = [(name in validating, bool(phrases.match(text))) for name, text in replies]
            report(corpus, answers)
            pooled += answers
        report(language, pooled)

    esconv = table(args.folder / "esconv.csv.xz")
    for strategy in STRATEGIES:
        taken = [bool(phrases.match(row["reply"])) for row in esconv if row["strategy"] == strategy]
        print(f"ESConv, {strategy}: {len(taken)} replies, drafted as validate {share(taken)}")
    openings = table(args.folder / "empathetic-dialogues.csv.xz")
    taken = [bool(phrases.match(row["reply"])) for row in openings if row["intents"] == "sympathizing"]
    print(f"EmpatheticDialogues, sympathizing alone: {len(taken)} replies, drafted as validate {share(taken)}")


if __name__ == "__main__":
    main()
