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

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", choices=("mic", "stdin"), help="default: standard input if it is piped, else mic")
    parser.add_argument("--rate", metavar="HZ", type=int, help="of the audio (16000, or 8000 for mulaw and alaw)")
    parser.add_argument(
        "--sample-format",
        metavar="F",
        default="s16le",
        help="of the mono audio on standard input: s16le, s32le, f32le, mulaw or alaw",
    )
    parser.add_argument("--mic", metavar="NAME", help="part of the input device's name (default: the system's)")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from valtiming.audio.pcm import G711, PcmBuffer

    audio = PcmBuffer(args.sample_format)
    rate = args.rate if args.rate is not None else 8000 if args.sample_format in G711 else 16_000
    from_mic = args.input == "mic" or (not args.input and (args.mic or sys.stdin.isatty()))
    if from_mic and args.sample_format != "s16le":
        raise ValTimingError("--sample-format describes standard input, but the microphone is being heard")
    detector, options = load_detector(args)
    stream = detector.stream(rate, **options)
    with suppress(KeyboardInterrupt):  # the usual way to stop listening
        for data in _microphone(rate, args.mic) if from_mic else _standard_input():
            audio.add(data)
            _print(stream.feed(audio.take(len(audio))))
    _print(stream.flush())


def _standard_input() -> Iterator[bytes]:
    read = sys.stdin.buffer.read1  # type: ignore[union-attr]  # whatever has arrived, without waiting for more
    while data := read(1 << 16):
        yield data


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
