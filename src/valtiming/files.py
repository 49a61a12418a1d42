"""Writing files so that a reader, or a crash, never meets half of one."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with `target`'s name; the file or folder written there then takes `target`'s place.

    If the block raises, `target` is left as it was. A folder can only take the place of nothing, or of an empty one.
    """
    if Path(target).is_char_device() or Path(target).is_fifo():  # /dev/null and the like are written in place
        yield Path(target)
        return
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        yield scratch / target.name
        if target.is_file():
            shutil.copymode(target, scratch / target.name)
        os.replace(scratch / target.name, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(target: str | os.PathLike[str], text: str) -> None:
    with replacing(target) as path:
        path.write_text(text, encoding="utf-8", newline="")


def write_json(target: str | os.PathLike[str], value: object) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
