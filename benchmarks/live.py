"""The starter beside Pipecat's Smart Turn v3.2: one thread each, feature extraction included."""

import asyncio
import time
from functools import partial

import numpy as np
from common import print_load, report, side_by_side, speech
from loguru import logger

import valtiming
from valtiming.audio.samples import SAMPLE_RATE

CHUNK = 320  # 20 ms, as Pipecat's transports deliver it
SILENCE = 0.2  # Pipecat's default
TURN = (
    "I was meant to start at the new office on Monday, but my father was taken into hospital over the weekend, and "
    "since then I have hardly slept, and I really don't know what to tell my manager about it."
)


def chunks(samples: np.ndarray) -> list[np.ndarray]:
    padded = np.concatenate([np.zeros(SAMPLE_RATE // 2), samples, np.zeros(SAMPLE_RATE)])
    return np.split((padded * 32767).astype(np.int16), range(CHUNK, len(padded), CHUNK))


def our_decision(detector: valtiming.Detector, samples: np.ndarray, silence: float) -> tuple[float, float, float]:
    """The audio heard by the last decision, the compute of the call that gave it, and the slowest call of all."""
    stream, last, slowest = detector.stream(SAMPLE_RATE, silence=silence), (0.0, 0.0), 0.0
    for number, chunk in enumerate(chunks(samples), 1):
        start = time.perf_counter()
        decisions = stream.feed(chunk)
        taken = time.perf_counter() - start
        slowest = max(slowest, taken)
        if decisions:
            last = number * CHUNK / SAMPLE_RATE, taken
    return *last, slowest


async def pipecats_silence(samples: np.ndarray) -> float:
    """The audio heard when Pipecat's own VAD says that the speaker has stopped, which is when it runs Smart Turn."""
    from pipecat.audio.vad.silero import SileroVADAnalyzer
    from pipecat.audio.vad.vad_analyzer import VADParams, VADState

    vad = SileroVADAnalyzer(sample_rate=SAMPLE_RATE, params=VADParams(stop_secs=SILENCE))
    vad.set_sample_rate(SAMPLE_RATE)
    states = [await vad.analyze_audio(chunk.tobytes()) for chunk in chunks(samples)]
    last = max(index for index, state in enumerate(states) if state in (VADState.SPEAKING, VADState.STOPPING))
    return (last + 2) * CHUNK / SAMPLE_RATE


def main() -> None:
    from threadpoolctl import threadpool_limits

    logger.remove()
    from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

    print_load()
    threadpool_limits(1)
    detector, smart_turn = valtiming.load(threads=1), LocalSmartTurnAnalyzerV3(cpu_count=1)._predict_endpoint
    for seconds in (3, 8):
        clip = speech(seconds)
        ours, peer = side_by_side([partial(detector.score, clip, SAMPLE_RATE), partial(smart_turn, clip)], 40)
        report(f"score, {seconds} s clip", 1000 * ours, 1000 * peer, "ms", "Smart Turn")

    clips = [speech(seconds, seed) for seed, seconds in enumerate(np.random.default_rng(0).uniform(1, 30, 60))]
    timed = [(our_decision(detector, clip, 0.3), side_by_side([partial(smart_turn, clip)], 1)[0]) for clip in clips]
    peer = 1000 * np.median([peer for _, peer in timed])
    report(
        "last chunk to decision, p95",
        1000 * np.percentile([ours[1] for ours, _ in timed], 95),
        peer,
        "ms",
        "Smart Turn",
    )
    print(f"slowest feed call in an utterance, p95: {1000 * np.percentile([ours[2] for ours, _ in timed], 95):.1f} ms")

    def end_turn(text: str | None, seed: int, early: int) -> float:
        """Called `early` chunks before the second of silence that follows the speech is over."""
        stream = detector.stream(SAMPLE_RATE)
        for chunk in chunks(speech(12, seed))[:-early]:
            stream.feed(chunk)
        start = time.perf_counter()
        stream.end_turn(text)
        return 1000 * (time.perf_counter() - start)

    for when, early in (("300 ms into the pause", 35), ("with no pause", 50)):
        plain, worded = np.array([[end_turn(text, seed, early) for text in (None, TURN)] for seed in range(60)]).T
        print(f"the words add to end_turn {when}, p95: {np.percentile(worded - plain, 95):.1f} ms")
        report(f"end_turn with 40 words {when}, p95", np.percentile(worded, 95), peer, "ms", "Smart Turn")

    waits = []
    for clip in (speech(seconds, seed) for seed, seconds in enumerate(np.linspace(1, 6, 20))):
        end = 0.5 + len(clip) / SAMPLE_RATE
        heard, compute, _ = our_decision(detector, clip, SILENCE)
        waits.append([heard - end + compute, asyncio.run(pipecats_silence(clip)) - end + peer / 1000])
    report(
        "end of speech to decision, 200 ms silence",
        *1000 * np.median(waits, axis=0),
        "ms",
        "Pipecat's VAD and Smart Turn",
    )


if __name__ == "__main__":
    main()
