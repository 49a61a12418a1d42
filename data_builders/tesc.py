"""TESC: friends tell each other of emotional experiences, with a timing label at each utterance end.

The corpus is not public and its real layout is unknown. We read it as any folder of dialogues, and insist on the
two things that the paper's set-up needs: utterance times, and who talks with whom.
"""

from pathlib import Path

from valtiming.data_builders.folder import read_folder
from valtiming.data_builders.schema import Corpus, ReadOptions


def read_tesc(path: Path, options: ReadOptions, corpus: Corpus) -> None:
    first = len(corpus.rows)
    read_folder(path, options, corpus)
    for row in corpus.rows[first:]:
        if row.start is None:
            corpus.problems.append(f"{row.source}: TESC needs each utterance's start and end in its session")
        if not row.pair and not row.speaker:
            corpus.problems.append(f"{row.source}: TESC needs a pair or a speaker, to keep friends in one split")
