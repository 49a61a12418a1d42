"""The corpora as `datasets` builders. Rows hold paths and times; `valtiming.audio` decodes them when needed."""

import hashlib
import logging
from collections.abc import Iterator
from typing import Any, ClassVar

import datasets

from valtiming.data_builders.corpus import Sources, raise_problems, read_corpus
from valtiming.data_builders.schema import EMOTIONS, LABELS, SENTIMENTS, SPLITS, Row

logger = logging.getLogger(__name__)

FEATURES = datasets.Features(
    {
        "audio": datasets.Value("string"),
        "start": datasets.Value("float64"),
        "end": datasets.Value("float64"),
        "seconds": datasets.Value("float64"),
        "channel": datasets.Value("int32"),
        "speaker": datasets.Value("string"),
        "group": datasets.Value("string"),
        "label": datasets.ClassLabel(names=list(LABELS)),
        "emotion": datasets.ClassLabel(names=list(EMOTIONS)),
        "sentiment": datasets.ClassLabel(names=list(SENTIMENTS)),
        "text": datasets.Value("string"),
        "labelled_by": datasets.Value("string"),
        "source": datasets.Value("string"),
    }
)


class CorpusBuilder(datasets.GeneratorBasedBuilder):
    """Reads and checks the corpus at once, since `datasets` would hide an error that is raised while it generates.

    The cache is keyed by the rows themselves, so it cannot be stale. `options` are those of `load_corpus`.
    """

    corpus: ClassVar[str]

    def __init__(self, data_dir: Sources = None, *, cache_dir: str | None = None, **options: Any) -> None:
        corpus = read_corpus(self.corpus, data_dir, **options)
        for notice in corpus.notices():
            logger.warning("%s", notice)
        raise_problems(corpus.problems)
        self._rows = corpus.rows
        digest = hashlib.sha256(ascii(self._rows).encode()).hexdigest()[:32]
        super().__init__(cache_dir=cache_dir, dataset_name=f"valtiming_{self.corpus}", hash=digest)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description=self.__doc__ or "", features=FEATURES)

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        used = {row.split for row in self._rows}
        return [datasets.SplitGenerator(split, {"split": split}) for split in SPLITS if split in used]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        rows: Iterator[Row] = (row for row in self._rows if row.split == split)
        for index, row in enumerate(rows):
            yield index, {column: getattr(row, column) for column in FEATURES}


class Folder(CorpusBuilder):
    """Clips or long recordings, with labels in a table or beside each recording; or a dataset of clips."""

    corpus = "folder"


class MeldST(CorpusBuilder):
    """MELD-ST's Japanese part, split anew so that no speaker is in two splits."""

    corpus = "meld_st"


class JVNV(CorpusBuilder):
    """JVNV, with speaker-disjoint train and validation splits."""

    corpus = "jvnv"


class TESC(CorpusBuilder):
    """TESC's sessions and timing labels, with each pair of friends in one split."""

    corpus = "tesc"


BUILDERS = {builder.corpus: builder for builder in (Folder, MeldST, JVNV, TESC)}
