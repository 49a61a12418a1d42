"""`valtiming serve` on one core, under many real-time streams of a call. Linux, with two cores or more.

Each stream is one side of the call, from a place of its own, in 20 ms messages. A turn ends, with a transcript,
after each utterance. The clients run on the other cores.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import psutil
from scipy.signal import resample_poly
from websockets.asyncio.client import connect

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.inference.store import EXAMPLE

CHUNK = 0.02  # seconds
TRANSCRIPT_DELAY = 10  # chunks from an utterance's decision to the end of its turn
WORDS_A_SECOND = 3
TALK = "well I was hoping to book a table for four on Friday but my sister has been ill so we may have to cancel "


@dataclass
class Caller:
    pcm: np.ndarray
    rate: int
    turns: dict[int, str] = field(default_factory=dict)  # each transcript, by the chunk that it follows
    expected: list[tuple[int, dict]] = field(default_factory=list)  # each message, and the chunk that calls for it
    received: list[tuple[float, dict]] = field(default_factory=list)
    start: float = 0.0

    def chunks(self) -> np.ndarray:
        return self.pcm.reshape(-1, round(CHUNK * self.rate))

    def rehearse(self, detector: valtiming.Detector) -> None:
        """The same call through a Python stream."""
        stream = detector.stream(self.rate)
        for index, chunk in enumerate(self.chunks()):
            utterances, turn = stream.feed(chunk), []
            for one in utterances:
                count = int(WORDS_A_SECOND * (one.end - one.start)) + 1
                self.turns[index + TRANSCRIPT_DELAY] = " ".join((TALK * count).split()[index % 20 :][:count])
            if index in self.turns:
                utterances += stream.end_utterance()
                turn = [{"type": "turn", **asdict(stream.end_turn(self.turns[index]))}]
            messages = [{"type": "utterance", **asdict(one)} for one in utterances] + turn
            self.expected += [(index, message) for message in messages]

    async def call(self, address: str, start: float) -> None:
        self.start = start
        async with connect(f"{address}?rate={self.rate}", proxy=None, ping_interval=None) as socket:
            listening = asyncio.create_task(self._listen(socket))
            for index, chunk in enumerate(self.chunks()):
                await asyncio.sleep(start + index * CHUNK - time.perf_counter())
                await socket.send(chunk.tobytes())
                if index in self.turns:
                    await socket.send(json.dumps({"type": "end_turn", "text": self.turns[index]}))
            await socket.send(json.dumps({"type": "cancel_turn", "id": "last"}))
            await listening

    async def _listen(self, socket) -> None:
        while "id" not in (message := json.loads(await socket.recv())):
            self.received.append((time.perf_counter(), message))

    def agrees(self) -> bool:
        return [message for _, message in self.received] == [message for _, message in self.expected]

    def waits(self, kind: str) -> list[float]:
        """Seconds from when each cause was due, so that a late client counts against the server."""
        pairs = zip(self.expected, self.received, strict=False)
        return [at - self.start - index * CHUNK for (index, message), (at, _) in pairs if message["type"] == kind]


def make_callers(path: Path, count: int, seconds: int, rate: int) -> list[Caller]:
    sides = (resample_poly(load_audio(path), rate, SAMPLE_RATE, axis=1).clip(-1, 1) * 32767).astype("<i2")
    starts = np.random.default_rng(0).integers(sides.shape[1], size=count)
    return [
        Caller(sides[index % len(sides)].take(np.arange(start, start + seconds * rate), mode="wrap"), rate)
        for index, start in enumerate(starts)
    ]


async def load(address: str, server: psutil.Process, callers: list[Caller], seconds: int) -> tuple[float, list[float]]:
    """The server's CPU seconds, and its memory in MB at the end of each quarter."""
    start, memory = time.perf_counter() + 2, []
    offsets = np.random.default_rng(0).uniform(0, 0.2, len(callers))
    calls = asyncio.gather(*(one.call(address, start + offset) for one, offset in zip(callers, offsets, strict=True)))
    await asyncio.sleep(start - time.perf_counter())
    before = sum(server.cpu_times()[:2])
    for quarter in range(1, 5):
        await asyncio.sleep(start + quarter * seconds / 4 - 0.1 - time.perf_counter())
        memory.append(server.memory_info().rss / 1e6)
    await calls
    return sum(server.cpu_times()[:2]) - before, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("call", metavar="FILE", type=Path, nargs="?", default=EXAMPLE, help="one speaker a channel")
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rate", type=int, default=SAMPLE_RATE)
    parser.add_argument("--model")
    args = parser.parse_args()
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise SystemExit("the clients need a core of their own")
    print(f"{1 + len(others)} cores, load {os.getloadavg()[0]:.1f} at the start", flush=True)
    callers = make_callers(args.call, args.streams, args.seconds, args.rate)
    detector = valtiming.load(args.model)
    for caller in callers:
        caller.rehearse(detector)
    command = [sys.executable, "-m", "valtiming", "serve", "--port", "0", "--max-connections", str(args.streams)]
    command += ["--model", args.model] if args.model else []
    os.sched_setaffinity(0, {first})  # the server and all its threads inherit it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        os.sched_setaffinity(0, others)
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"ws://\S+/", line)))
            threading.Thread(target=server.stderr.read, daemon=True).start()  # or its log would fill the pipe
            own = time.process_time()
            cpu, memory = asyncio.run(load(address, psutil.Process(server.pid), callers, args.seconds))
            own = time.process_time() - own
        finally:
            server.terminate()
    print(f"{args.streams} streams of {args.call.name} at {args.rate} Hz for {args.seconds} s")
    each = 1000 * cpu / args.seconds / args.streams
    print(f"server: {cpu / args.seconds:.0%} of one core, or {each:.2f} ms for each second of a stream")
    print(f"clients: {own / args.seconds:.0%} of a core")
    print("server's memory at each quarter:", ", ".join(f"{one:.0f}" for one in memory), "MB", flush=True)
    print(f"streams whose messages all equal a Python stream's: {sum(map(Caller.agrees, callers))} of {len(callers)}")
    for kind, cause in (("utterance", "the deciding chunk"), ("turn", "end_turn")):
        waits = 1000 * np.concatenate([caller.waits(kind) for caller in callers])
        figures = "median {:.1f}, p95 {:.1f}, p99 {:.1f}, most {:.1f}".format(*np.percentile(waits, [50, 95, 99, 100]))
        print(f"from {cause} to its message, {len(waits)} times: {figures} ms")


if __name__ == "__main__":
    main()
