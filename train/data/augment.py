"""Random changes of voice, room and channel that should leave a clip's label as it is."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from valtiming.audio import load_audio
from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.audio.samples import SAMPLE_RATE, Samples, resample
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import is_silent
from valtiming.train.recipes.settings import Augment

Rng = np.random.Generator
_SHORTEST = SAMPLE_RATE // 4  # clips under this keep their length
_BANDS = [60, 200, 600, 1500, 3500, 8000]  # Hz


def augment(samples: Samples, settings: Augment, rng: Rng, voice: Callable[[], Samples]) -> Samples:
    """`voice` draws another clip, to make babble from."""
    rooms, noises = recordings(*settings.rooms), recordings(*settings.noises)

    def room() -> np.ndarray:
        return rooms[rng.integers(len(rooms))] if rooms and rng.random() < 0.5 else _simulated_room(rng)

    def noise(length: int) -> np.ndarray:
        if noises and rng.random() < 0.5:
            return excerpt(noises[rng.integers(len(noises))], length, rng)
        return _simulated_noise(length, rng)

    changes = {  # in the order that sound meets them
        "speed": lambda clip: _speed(clip, rng),
        "breath": lambda clip: breathy(clip, min(rng.uniform(0.3, 1.3), 1), rng),
        "crop": lambda clip: _crop(clip, rng),
        "knock": lambda clip: _knock(clip, rng),
        "reverb": lambda clip: reverberate(clip, room()),
        "babble": lambda clip: mix(clip, babble(voice, len(clip), rng), rng.uniform(6, 22)),
        "noise": lambda clip: mix(clip, noise(len(clip)), rng.triangular(5, 10, 45)),
        "colour": lambda clip: equalise(clip, _BANDS, rng.uniform(-6, 6, len(_BANDS))),
        "telephone": lambda clip: _telephone(clip, rng),
        "gain": lambda clip: clip * 10 ** (rng.uniform(-12, 6) / 20),
    }
    for name, change in changes.items():
        if rng.random() < getattr(settings, name):
            samples = change(samples).astype(np.float32)
    return samples


@cache
def recordings(*places: str) -> list[Samples]:
    """The first channel of each of these audio files, and of each one under these folders."""
    found = []
    for place in map(Path, places):
        under = sorted(path for path in place.rglob("[!.]*") if path.name.lower().endswith(AUDIO_SUFFIXES))
        if place.is_dir() and not under:
            raise ValTimingError(f"{place}: no audio files to augment with")
        for path in under or [place]:
            found.append(load_audio(path)[0])
            if is_silent(found[-1]):
                raise ValTimingError(f"{path}: it is silent, so it cannot serve as a room or a noise")
    return found


def reverberate(samples: Samples, response: np.ndarray) -> np.ndarray:
    """The clip in a room, at its own level, with up to 0.2 s of the echo that follows it."""
    direct = int(np.argmax(np.abs(response) > 0.1 * np.abs(response).max()))
    response = response[max(direct - 16, 0) :][: len(samples) + SAMPLE_RATE // 5].astype(np.float32)
    wet = signal.fftconvolve(samples, response)[: len(samples) + SAMPLE_RATE // 5]
    return wet * (samples.std() / (wet.std() + 1e-12))


def mix(samples: Samples, noise: np.ndarray, decibels_under: float) -> np.ndarray:
    return samples + noise * (samples.std() / (noise.std() + 1e-12) * 10 ** (-decibels_under / 20))


def excerpt(recording: Samples, length: int, rng: Rng) -> np.ndarray:
    start = rng.integers(len(recording))
    return recording.take(np.arange(start, start + length), mode="wrap")


def babble(voice: Callable[[], Samples], length: int, rng: Rng) -> np.ndarray:
    """Two to seven people talking at once, all as loud."""
    parts = [excerpt(voice(), length, rng) for _ in range(rng.integers(2, 8))]
    return np.sum([part / (part.std() + 1e-12) for part in parts], axis=0)


def breathy(samples: Samples, share: float, rng: Rng) -> np.ndarray:
    """Replace this share of the voice with breath that has the same formants. All of it makes a whisper."""
    size, hop = 512, 256
    window = np.sqrt(signal.windows.hann(size, sym=False)).astype(np.float32)
    frames = sliding_window_view(np.pad(samples, (hop, size)), size)[::hop] * window
    cepstrum = fft.irfft(np.log(np.abs(fft.rfft(frames)) + 1e-7))
    cepstrum[:, 28:-27] = 0  # the pitch lies in these
    envelope = np.exp(fft.rfft(cepstrum).real)
    air = fft.irfft(envelope * fft.rfft(rng.standard_normal(frames.shape, np.float32))) * window
    air = (air[1:, :hop] + air[:-1, hop:]).ravel()[: len(samples)]
    air = equalise(air, [150, 1000], np.array([-rng.uniform(6, 24), 0]))
    return (1 - share) * samples + air * (share * samples.std() / (air.std() + 1e-12))


def equalise(samples: np.ndarray, hertz: Sequence[float], decibels: np.ndarray) -> np.ndarray:
    size = fft.next_fast_len(len(samples) + 512, real=True)
    frequencies = fft.rfftfreq(size, 1 / SAMPLE_RATE)[::16]  # the curve is smooth, and costs more than the transforms
    gains = 10 ** (np.interp(np.log1p(frequencies), np.log1p(hertz), decibels) / 20)
    spectrum = fft.rfft(samples, size)
    return fft.irfft(spectrum * gains.astype(np.float32).repeat(16)[: len(spectrum)], size)[: len(samples)]


def _speed(samples: Samples, rng: Rng) -> np.ndarray:
    """Up to a sixth faster or slower, and so higher or lower: another speaker, more than another mood."""
    rate = SAMPLE_RATE + 400 * int(rng.integers(-7, 8))
    return samples if len(samples) < _SHORTEST else resample(samples[None], rate)[0]


def _crop(samples: Samples, rng: Rng) -> np.ndarray:
    """A VAD never cuts twice in the same place."""
    front, back = (rng.random(2) * (0.15, 0.05) * len(samples)).astype(int)
    return samples if len(samples) < _SHORTEST else samples[front : len(samples) - back]


def _knock(samples: Samples, rng: Rng) -> np.ndarray:
    """From a click to a door, up to 20 dB over the speech's peak."""
    start = rng.integers(len(samples))
    time = np.arange(len(samples) - start)[: SAMPLE_RATE // 2] / SAMPLE_RATE
    knock = _hiss(len(time), rng) * np.exp(-time / 10 ** rng.uniform(-3, -1.2))
    knock *= np.abs(samples).max() / (np.abs(knock).max() + 1e-12) * 10 ** rng.uniform(-0.3, 1)
    return samples + np.pad(knock, (start, len(samples) - start - len(knock)))


def _simulated_room(rng: Rng) -> np.ndarray:
    """An impulse response, from a close microphone in a dry room to a far one in a bare hall."""
    decay = 10 ** rng.uniform(-0.8, 0.15)  # the seconds in which the echo falls by 60 dB
    time = np.arange(int(decay * SAMPLE_RATE), dtype=np.float32) / SAMPLE_RATE
    # Reflections are few at first, and walls absorb the treble soonest.
    density = (0.01 + (time / rng.uniform(0.005, 0.06)) ** 2).clip(max=1)
    echoes = rng.standard_normal(len(time), np.float32) * (rng.random(len(time)) < density) / np.sqrt(density)
    bass = signal.sosfilt(signal.butter(1, rng.uniform(400, 3000), fs=SAMPLE_RATE, output="sos"), echoes)
    response = bass * 10 ** (-3 * time / decay) + (echoes - bass) * 10 ** (-3 * time / decay * rng.uniform(1, 2.5))
    response = equalise(response, _BANDS, rng.uniform(-8, 8, len(_BANDS)))
    response *= 10 ** (rng.uniform(-12, 18) / 20) / np.linalg.norm(response)
    response[0] += 1
    return response


def _simulated_noise(length: int, rng: Rng) -> np.ndarray:
    """Hiss that swells and fades."""
    levels = rng.normal(0, rng.uniform(0, 5), 2 + int(length / SAMPLE_RATE * rng.uniform(0, 6)))
    return _hiss(length, rng) * np.interp(np.arange(length), np.linspace(0, length, len(levels)), 10 ** (levels / 20))


def _hiss(length: int, rng: Rng) -> np.ndarray:
    """From white to brown, with humps."""
    decibels = np.linspace(0, -rng.uniform(0, 40), len(_BANDS)) + rng.uniform(-6, 6, len(_BANDS))
    return equalise(rng.standard_normal(length, np.float32), _BANDS, decibels)


def _telephone(samples: Samples, rng: Rng) -> np.ndarray:
    """The band of an 8 kHz line, with or without its bass, and half the time its 8-bit mu-law steps."""
    if rng.random() < 0.5:
        peak = np.abs(samples).max() * rng.uniform(1, 4) + 1e-9
        steps = np.round(127 * np.log1p(255 * np.abs(samples) / peak) / np.log(256))
        samples = np.sign(samples) * np.expm1(steps / 127 * np.log(256)) / 255 * peak
    low, high = rng.uniform(50, 350), rng.uniform(3200, 3900)
    return equalise(samples, [low / 3, low, high, 4200], np.array([-rng.uniform(0, 40), 0, 0, -90]))
