"""Arrays kept on disk under a key made from all that they depend on, so that memory does not grow with the corpus."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from valtiming.files import replacing


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_stamp(path: str | Path) -> tuple[str, int, int]:
    status = Path(path).stat()
    return str(path), status.st_size, status.st_mtime_ns


class Cache:
    """Safe for several processes at once: an entry appears whole, or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def read(self, key: str) -> np.ndarray:
        return np.load(self._path(key))

    def length(self, key: str) -> int:
        return len(np.load(self._path(key), mmap_mode="r"))

    def write(self, key: str, array: np.ndarray) -> None:
        with replacing(self._path(key)) as path, path.open("wb") as file:
            np.save(file, np.ascontiguousarray(array))

    def get(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self:
            self.write(key, compute())
        return self.read(key)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.npy"
