"""Visitors' recordings, each of which is on disk only while its request lasts."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.requests import ClientDisconnect, Request

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.space.settings import KEEP_MINUTES, MAX_UPLOADS, Refusal

STALL_SECONDS = 60 * KEEP_MINUTES / 2  # a visitor whose network drops never says goodbye


class Uploads:
    def __init__(self, folder: Path, megabytes: int) -> None:
        self._folder, self._megabytes = folder, megabytes
        self._room = asyncio.Semaphore(MAX_UPLOADS)

    @asynccontextmanager
    async def received(self, request: Request, suffix: str) -> AsyncIterator[Path]:
        """The request's body as a file. The suffix helps the decoder with formats that have no header."""
        if self._room.locked():
            raise Refusal("busy")
        path = self._folder / (secrets.token_hex() + (suffix if suffix.lower() in AUDIO_SUFFIXES else ""))
        async with self._room:
            try:
                with path.open("wb") as file:
                    async for chunk in chunks(request, self._megabytes):
                        file.write(chunk)
                yield path
            finally:
                path.unlink(missing_ok=True)


async def chunks(request: Request, megabytes: int) -> AsyncIterator[bytes]:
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
