"""`valtiming listen`"""

import argparse
import json
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict

from valtiming.cli.options import add_detector_arguments, load_detector
from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision

_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4"}

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", choices=("mic", "stdin"), help="default: standard input if it is piped, else mic")
    parser.add_argument("--rate", metavar="HZ", type=int, default=16_000, help="of the audio (16000)")
    parser.add_argument("--sample-format", choices=_TYPES, default="s16le", help="of the mono PCM on standard input")
    parser.add_argument("--mic", metavar="NAME", help="part of the input device's name (default: the system's)")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    detector, options = load_detector(args)
    stream = detector.stream(args.rate, **options)
    from_mic = args.input == "mic" or (not args.input and (args.mic or sys.stdin.isatty()))
    kind = np.dtype("int16" if from_mic else _TYPES[args.sample_format])
    pending = b""
    with suppress(KeyboardInterrupt):  # the usual way to stop listening
        for data in _microphone(args.rate, args.mic) if from_mic else _standard_input():
            pending += data
            count = len(pending) // kind.itemsize
            _print(stream.feed(np.frombuffer(pending, kind, count)))
            pending = pending[count * kind.itemsize :]
    _print(stream.flush())


def _standard_input() -> Iterator[bytes]:
    read = sys.stdin.buffer.read1  # type: ignore[union-attr]  # whatever has arrived, without waiting for more
    data = read(1 << 16)
    if data[:4] in (b"RIFF", b"fLaC", b"OggS"):
        raise ValTimingError("standard input holds an audio file, not raw PCM; `valtiming detect` reads files")
    while data:
        yield data
        data = read(1 << 16)


def _microphone(rate: int, name: str | None) -> Iterator[bytes]:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise ValTimingError(f"a microphone needs the `mic` extra and PortAudio ({error})") from error
    try:
        with sounddevice.RawInputStream(rate, channels=1, dtype="int16", device=name) as source:
            logger.info("Listening; Ctrl-C stops.")
            while True:
                yield bytes(source.read(rate // 100)[0])
    except (sounddevice.PortAudioError, ValueError) as error:
        raise ValTimingError(f"cannot listen to the microphone: {error}") from error


def _print(decisions: Iterable[Decision]) -> None:
    for decision in decisions:
        print(json.dumps(asdict(decision)), flush=True)
