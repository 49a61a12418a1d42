"""One client's socket: what it sends is answered in order, however fast or slowly it comes."""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from websockets import CloseCode, ConnectionClosed
from websockets.asyncio.server import ServerConnection
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import Event, State

from valtiming.server.client import Client

BUFFER = 1 << 15  # bytes that may wait, each way, both here and in the kernel; beyond them, TCP makes the sender wait
PATIENCE = 2.0  # seconds for a client to finish its handshake, make room for a message, or answer a close
KEEPALIVE = 20.0  # seconds between pings, and for an answer to one
_JITTER = 0.2  # seconds by which audio may be late, beyond the silence that ends an utterance
_BURST = 1.0  # the most seconds of audio that a client is taken to have sent ahead of time

_Job = Callable[[], list[str]]  # gives the messages to send


class Connection(ServerConnection):
    """Takes each frame as it is parsed, and wakes its task only when there is enough audio to give a message.

    Most frames hold 20 ms of audio, so that is about one in twenty.
    """

    client: Client | None = None  # once admitted

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._audio = bytearray()  # since the last job
        self._text: bytearray | None = None  # of a message that has come in part
        self._jobs: deque[tuple[bytearray, _Job | None]] = deque()  # audio, and what to do after it
        self._wake = asyncio.Event()
        self._unread = self._room = 0  # bytes that wait, and how many may before they are worth hearing
        self._alive = self._busy = self._leaving = False
        self._dry = 0.0  # when the audio so far would have been played out
        self._stall: asyncio.Handle | None = None

    async def converse(self) -> None:
        """Until either side closes. No client waits for another's socket."""
        for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, option, BUFFER)
        watching = asyncio.create_task(self._watch())
        try:
            while self.state is State.OPEN and (self._jobs or not self._leaving):
                await self._wake.wait()
                await self._work()
        finally:
            watching.cancel()
            self._leaving = True
            self.transport.resume_reading()  # or the client's close would go unread
        await self.close(CloseCode.GOING_AWAY)

    async def finish(self) -> None:
        """Have `converse` answer all that the client has sent so far, which its pong follows, and then close."""
        await self._answers_ping(PATIENCE)
        if self.client:
            self._queue(self.client.end_utterance)
        self._leaving = True

    def process_event(self, event: Event) -> None:
        self._alive = True
        if not isinstance(event, Frame) or event.opcode not in DATA_OPCODES:
            super().process_event(event)
        elif self.client and not self._leaving:
            self._receive(event, self.client)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._wake.set()

    def _receive(self, frame: Frame, client: Client) -> None:
        self._unread += len(frame.data)
        if frame.opcode is Opcode.TEXT:
            self._text = bytearray()
        if self._text is None:
            self._audio += frame.data
            now, seconds = self.loop.time(), len(frame.data) / client.bytes_per_second
            self._dry = min(max(self._dry, now) + seconds, now + max(seconds, _BURST))
            self._stall = self._stall or self.loop.call_soon(self._check_stall, client)
            if len(self._audio) > self._room:
                self._wake.set()
        else:
            self._text += frame.data
            if frame.fin:
                self._queue(partial(client.answer, bytes(self._text)))
                self._text, self._unread = None, self._unread + 1024  # even an empty message takes work
        if self._unread > BUFFER and self._wake.is_set():
            self.transport.pause_reading()

    def _queue(self, job: _Job | None) -> None:
        self._jobs.append((self._audio, job))
        self._audio = bytearray()
        self._wake.set()

    async def _work(self) -> None:
        assert self.client
        client, run, self._busy = self.client, self.loop.run_in_executor, True
        self._queue(None)
        jobs, self._jobs, self._unread, self._room = self._jobs, deque(), 0, 0
        self._wake.clear()
        if not self.transport.is_reading():
            self._dry = max(self._dry, self.loop.time())
            self.transport.resume_reading()
        for audio, job in jobs:
            client.audio.add(audio)
            while client.room < 0 and self.state is State.OPEN:
                # A compact model's step is so short that a thread would cost more than it, and delay it under load.
                await self._send_all(client.hear() if client.hears_quickly else await run(None, client.hear))
                if client.room < 0:
                    await asyncio.sleep(0)
            if job and self.state is State.OPEN:
                await self._send_all(await run(None, job))
        self._busy, self._room = False, client.room

    async def _send_all(self, messages: list[str]) -> None:
        for message in messages:
            async with asyncio.timeout(PATIENCE):
                await self.send(message)

    def _check_stall(self, client: Client) -> None:
        """Some clients send no silence, so a lack of audio ends an utterance too."""
        if not self.transport.is_reading():
            self._dry = max(self._dry, self.loop.time())
        due, self._stall = self._dry + client.silence + _JITTER, None
        if self._leaving:
            return
        if self.loop.time() < due:
            self._stall = self.loop.call_at(due, self._check_stall, client)
        else:
            self._queue(client.end_utterance)

    async def _watch(self) -> None:
        await asyncio.sleep(KEEPALIVE)
        while await self._answers_ping(KEEPALIVE):
            await asyncio.sleep(KEEPALIVE)
        self.transport.abort()

    async def _answers_ping(self, patience: float) -> bool:
        """A pong waits behind the client's audio, so time runs out only once nothing at all has come."""
        with suppress(ConnectionClosed):
            pong = asyncio.ensure_future(await self.ping())
            while True:
                self._alive = False
                if (await asyncio.wait([pong], timeout=patience))[0]:
                    return not pong.exception()
                if not (self._alive or self._busy):
                    break
        return False
