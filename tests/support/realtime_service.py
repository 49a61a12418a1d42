"""Enough of OpenAI's Realtime API, on loopback, for each framework's own client of it."""

import base64
import json
from contextlib import asynccontextmanager, suppress

from websockets import ConnectionClosed
from websockets.asyncio.server import serve


class RealtimeService:
    """`prompts` has, for each reply, the instructions and the messages that had come since the reply before."""

    def __init__(self):
        self.prompts, self.instructions, self.messages, self.socket = [], None, [], None

    @asynccontextmanager
    async def listening(self):
        async with serve(self._converse, "127.0.0.1", 0) as server:
            yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/realtime"

    async def speech_started(self):
        await self._send("input_audio_buffer.speech_started", audio_start_ms=0, item_id="heard")

    async def speech_stopped(self):
        """Its own turn detection replies at once."""
        self._note_prompt()
        await self._send("input_audio_buffer.speech_stopped", audio_end_ms=0, item_id="heard")
        await self._reply()

    async def transcribed(self, text):
        kind = "conversation.item.input_audio_transcription.completed"
        await self._send(kind, item_id="heard", content_index=0, transcript=text)

    async def _converse(self, socket):
        self.socket = socket
        with suppress(ConnectionClosed):
            await self._send("session.created", session={})
            async for message in socket:
                await self._take(json.loads(message))

    async def _take(self, event):
        if event["type"] == "session.update":
            self.instructions = event["session"].get("instructions", self.instructions)
            await self._send("session.updated", session={})
        elif event["type"] == "conversation.item.create":
            self.messages.append(event["item"])
            await self._send("conversation.item.added", item=event["item"])
        elif event["type"] == "response.create":
            self._note_prompt()
            await self._reply(event.get("response", {}).get("metadata"))

    def _note_prompt(self):
        self.prompts.append([self.instructions, *self.messages])
        self.messages = []

    async def _reply(self, metadata=None):
        name = f"reply-{len(self.prompts)}"
        item = {"id": name, "type": "message", "role": "assistant", "content": []}
        place = {"response_id": name, "item_id": name, "output_index": 0, "content_index": 0}
        await self._send("response.created", response={"id": name, "metadata": metadata})
        await self._send("response.output_item.added", response_id=name, output_index=0, item=item)
        await self._send("conversation.item.added", item=item)
        await self._send("response.output_audio_transcript.delta", delta="reply", **place)
        await self._send("response.output_audio.delta", delta=base64.b64encode(bytes(4800)).decode(), **place)
        await self._send("response.done", response={"id": name, "status": "completed", "output": []})

    async def _send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, "event_id": "event", **fields}))
