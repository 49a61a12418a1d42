"""Arrays kept on disk under a key made from all that they depend on, so that memory does not grow with the corpus."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

import numpy as np

import valtiming

# What decides an entry's values: decoding, cropping, the encoders and the MFCCs.
_CODE = ("*_valtiming.py", "audio/*.py", "train/data/*.py", "train/engine/features.py")
_LIBRARIES = ("av", "librosa", "torch", "transformers")


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_stamp(path: str | Path) -> tuple[str, int, int]:
    status = Path(path).stat()
    return str(path), status.st_size, status.st_mtime_ns


@cache
def code_version() -> str:
    """A digest of the source, since a package's number stays the same while its checkout changes."""
    package = Path(valtiming.__file__).parent
    files = [path for pattern in _CODE for path in sorted(package.glob(pattern))]
    return key_of([path.read_bytes() for path in files], [version(name) for name in _LIBRARIES])[:8]


class Cache:
    """Safe for several processes at once: an entry appears whole, or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._entries = folder, folder / code_version()

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def read(self, key: str) -> np.ndarray:
        return np.load(self._path(key))

    def write(self, key: str, array: np.ndarray) -> None:
        """Not through `files.replacing`, whose scratch folder would cost more than the entry."""
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial := path.with_suffix(f".{uuid4().hex}.npy"), np.ascontiguousarray(array))
        partial.replace(path)

    def get(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self:
            self.write(key, compute())
        return self.read(key)

    def _path(self, key: str) -> Path:
        return self._entries / key[:2] / f"{key}.npy"
