"""The corpora as `datasets` builders. Rows hold paths and times; `valtiming.audio` decodes them when needed."""

import hashlib
from collections.abc import Iterator
from typing import Any, ClassVar

import datasets

from valtiming.data_builders.corpus import Sources, read_splits
from valtiming.data_builders.schema import EMOTIONS, LABELS, SENTIMENTS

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
        "dialogue": datasets.Value("string"),
        "role": datasets.Value("string"),
        "source": datasets.Value("string"),
    }
)


class CorpusBuilder(datasets.GeneratorBasedBuilder):
    """Reads and checks the corpus at once, since `datasets` would hide an error that is raised while it generates.

    The cache is keyed by the rows themselves, so it cannot be stale. `options` are those of `load_corpus`.
    """

    corpus: ClassVar[str]

    def __init__(self, data_dir: Sources = None, *, cache_dir: str | None = None, **options: Any) -> None:
        self._rows = read_splits(self.corpus, data_dir, **options)
        digest = hashlib.sha256(ascii(self._rows).encode()).hexdigest()[:32]
        super().__init__(cache_dir=cache_dir, dataset_name=f"valtiming_{self.corpus}", hash=digest)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description=self.__doc__ or "", features=FEATURES)

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, {"split": split}) for split in self._rows]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, row in enumerate(self._rows[split]):
            yield index, {column: getattr(row, column) for column in FEATURES}


class Folder(CorpusBuilder):
    """Clips or long recordings, with labels in a table or beside each recording; typed turns; or a dataset."""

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
