"""Visitors' files, each of which is on disk only until it has been analysed, and never under its own name."""

import asyncio
import secrets
import shutil
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path, PurePath

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.space.settings import KEEP_MINUTES, MAX_UPLOADS, TRANSCRIPT_MEGABYTES, Refusal
from valtiming.space.transcripts import TRANSCRIPT_SUFFIXES

STALL_SECONDS = 60 * KEEP_MINUTES / 2  # a visitor whose network drops never says goodbye


class Uploads:
    """The page sends its files with the request that analyses them. An API client sends them first, for a token."""

    def __init__(self, folder: Path, megabytes: int) -> None:
        self._folder, self._megabytes = folder, megabytes
        self._waiting: dict[str, tuple[Path, float]] = {}  # by token: the file, and when it came
        self.in_hand = 0  # requests whose files are arriving or being analysed

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[dict[str, Path]]:
        """The files of the request's form, by field."""
        if self.in_hand + len(self._waiting) >= MAX_UPLOADS:
            raise Refusal("busy")
        if "content-type" not in request.headers:
            raise Refusal("failed")
        body = chunks(request, self._megabytes + TRANSCRIPT_MEGABYTES)
        with self._holding({}) as paths:
            try:
                form = await MultiPartParser(request.headers, body, max_files=2, max_fields=0).parse()
            except MultiPartException as error:
                raise Refusal("failed") from error
            try:
                if len(form.multi_items()) > len(form):
                    raise Refusal("one_file")
                for field, file in form.items():
                    if isinstance(file, UploadFile):
                        paths[field] = self._new_path(file)
                        await asyncio.to_thread(_save, file, paths[field])
            finally:
                await form.close()
            yield paths

    async def set_aside(self, request: Request) -> list[str]:
        """A token for each of the request's files."""
        async with self.received(request) as paths:
            tokens = [path.name for path in paths.values()]
            self._waiting |= {path.name: (path, time.monotonic()) for path in paths.values()}
            paths.clear()
        return tokens

    @contextmanager
    def claimed(self, tokens: dict[str, str]) -> Iterator[dict[str, Path]]:
        """The files that were set aside for these tokens. A token serves once."""
        found = {field: entry[0] for field, token in tokens.items() if (entry := self._waiting.pop(token, None))}
        with self._holding(found) as paths:
            if len(paths) < len(tokens):
                raise Refusal("not_uploaded")
            yield paths

    def forget_unclaimed(self) -> None:
        for token, (path, came) in list(self._waiting.items()):
            if time.monotonic() - came > STALL_SECONDS and self._waiting.pop(token, None) is not None:
                path.unlink(missing_ok=True)

    @contextmanager
    def _holding(self, paths: dict[str, Path]) -> Iterator[dict[str, Path]]:
        self.in_hand += 1
        try:
            yield paths
        finally:
            for path in paths.values():
                path.unlink(missing_ok=True)
            self.in_hand -= 1

    def _new_path(self, file: UploadFile) -> Path:
        """The suffix tells a transcript's format, and helps the decoder with audio that has no header."""
        if (file.size or 0) > self._megabytes * 2**20:
            raise Refusal("too_large")
        suffix = PurePath(file.filename or "").suffix.lower()
        return self._folder / (secrets.token_hex() + (suffix if suffix in AUDIO_SUFFIXES + TRANSCRIPT_SUFFIXES else ""))


def _save(file: UploadFile, path: Path) -> None:
    with path.open("wb") as copy:
        shutil.copyfileobj(file.file, copy)


async def chunks(request: Request, megabytes: int) -> AsyncGenerator[bytes, None]:
    """The request's body, refused once it stalls or passes the limit."""
    stream, size = request.stream(), 0
    try:
        while chunk := await asyncio.wait_for(anext(stream, b""), STALL_SECONDS):
            size += len(chunk)
            if size > megabytes * 2**20:
                raise Refusal("too_large")
            yield chunk
    except (ClientDisconnect, TimeoutError) as error:
        raise Refusal("offline") from error
