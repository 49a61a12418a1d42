"""`valtiming serve` on one core, under many real-time streams of a call. Linux, with two cores or more.

Each stream is one side of the call, from a place of its own, in 20 ms messages. The clients run on the other cores.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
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


@dataclass
class Caller:
    pcm: np.ndarray
    rate: int
    sent: list[float] = field(default_factory=list)  # when each chunk was due; a late client counts against the server
    received: list[tuple[float, dict]] = field(default_factory=list)

    def chunks(self) -> list[np.ndarray]:
        return np.split(self.pcm, len(self.pcm) // round(CHUNK * self.rate))

    async def call(self, address: str, start: float) -> None:
        async with connect(f"{address}?rate={self.rate}", proxy=None, ping_interval=None) as socket:
            listening = asyncio.create_task(self._listen(socket))
            for index, chunk in enumerate(self.chunks()):
                self.sent.append(due := start + index * CHUNK)
                await asyncio.sleep(due - time.perf_counter())
                await socket.send(chunk.tobytes())
            self.sent.append(time.perf_counter())
            await socket.send(json.dumps({"type": "end_turn"}))
            await listening

    async def _listen(self, socket) -> None:
        while (message := json.loads(await socket.recv())).pop("type") != "turn":
            self.received.append((time.perf_counter(), message))

    def check(self, detector: valtiming.Detector) -> tuple[bool, list[float]]:
        """Whether its decisions are `detect`'s, and the seconds from each deciding chunk to its message."""
        offline = [asdict(decision) for decision in detector.detect(self.pcm, self.rate)]
        stream = detector.stream(self.rate)
        deciding = [index for index, chunk in enumerate(self.chunks()) for _ in stream.feed(chunk)]
        waits = [at - self.sent[index] for index, (at, _) in zip(deciding, self.received, strict=False)]
        return offline == [message for _, message in self.received], waits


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
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--rate", type=int, default=SAMPLE_RATE)
    args = parser.parse_args()
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise SystemExit("the clients need a core of their own")
    print(f"{1 + len(others)} cores, load {os.getloadavg()[0]:.1f} at the start", flush=True)
    callers = make_callers(args.call, args.streams, args.seconds, args.rate)
    command = [sys.executable, "-m", "valtiming", "serve", "--port", "0", "--max-connections", str(args.streams)]
    os.sched_setaffinity(0, {first})  # the server and all its threads inherit it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        os.sched_setaffinity(0, others)
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"ws://\S+/", line)))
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
    detector = valtiming.load()
    equal, waits = zip(*(caller.check(detector) for caller in callers), strict=True)
    print(f"streams whose decisions all equal the offline ones: {sum(equal)} of {len(equal)}")
    waits = 1000 * np.concatenate(waits)
    figures = "median {:.1f}, p95 {:.1f}, p99 {:.1f}, most {:.1f}".format(*np.percentile(waits, [50, 95, 99, 100]))
    print(f"from the deciding chunk to its message, {len(waits)} decisions: {figures} ms")


if __name__ == "__main__":
    main()
