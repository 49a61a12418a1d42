"""Random changes of channel and room that should leave a clip's label as it is."""

from collections.abc import Callable

import numpy as np
from scipy import fft, signal

from valtiming.audio.samples import SAMPLE_RATE, Samples, resample
from valtiming.hearing_valtiming import Hearing
from valtiming.train.recipes.settings import Augment

Rng = np.random.Generator
_SHORTEST = SAMPLE_RATE // 4  # clips under this keep their length


def augment(samples: Samples, settings: Augment, rng: Rng) -> Samples:
    for name, change in _CHANGES.items():
        if rng.random() < getattr(settings, name):
            samples = change(samples, rng).astype(np.float32)
    return samples


def altered(hearing: Hearing, settings: Augment, rng: Rng, samples: Samples) -> Samples:
    """A clip after augmentation, cropped as any clip would be."""
    return hearing.crop(augment(samples, settings, rng))


def _speed(samples: Samples, rng: Rng) -> np.ndarray:
    """Up to a tenth faster or slower, and so higher or lower: another speaker, more than another mood."""
    rate = SAMPLE_RATE + 400 * int(rng.integers(-4, 5))
    return samples if len(samples) < _SHORTEST else resample(samples[None], rate)[0]


def _crop(samples: Samples, rng: Rng) -> np.ndarray:
    """A VAD never cuts twice in the same place."""
    front, back = (rng.random(2) * (0.15, 0.05) * len(samples)).astype(int)
    return samples if len(samples) < _SHORTEST else samples[front : len(samples) - back]


def _reverb(samples: Samples, rng: Rng) -> np.ndarray:
    length = int(rng.uniform(0.1, 0.6) * SAMPLE_RATE)  # the time in which the room's echo falls by 60 dB
    response = rng.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response *= 10 ** (-rng.uniform(3, 18) / 20) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def _colour(samples: Samples, rng: Rng) -> np.ndarray:
    """Another microphone: a smooth curve of up to 6 dB either way."""
    return _equalise(samples, [60, 200, 600, 1500, 3500, 8000], rng.uniform(-6, 6, 6))


def _noise(samples: Samples, rng: Rng) -> np.ndarray:
    """From white to brown, 10 to 45 dB under the speech."""
    white = rng.standard_normal(len(samples), np.float32)
    noise = _equalise(white, [60, 8000], np.array([0, -rng.uniform(0, 40)]))
    return samples + noise * (samples.std() / noise.std() * 10 ** (-rng.uniform(10, 45) / 20))


def _telephone(samples: Samples, rng: Rng) -> np.ndarray:
    """The band of an 8 kHz line, with or without its bass, and half the time its 8-bit mu-law steps."""
    if rng.random() < 0.5:
        peak = np.abs(samples).max() * rng.uniform(1, 4) + 1e-9
        steps = np.round(127 * np.log1p(255 * np.abs(samples) / peak) / np.log(256))
        samples = np.sign(samples) * np.expm1(steps / 127 * np.log(256)) / 255 * peak
    low, high = rng.uniform(50, 350), rng.uniform(3200, 3900)
    return _equalise(samples, [low / 3, low, high, 4200], np.array([-rng.uniform(0, 40), 0, 0, -90]))


def _gain(samples: Samples, rng: Rng) -> np.ndarray:
    return samples * 10 ** (rng.uniform(-12, 6) / 20)


def _equalise(samples: np.ndarray, hertz: list[float], decibels: np.ndarray) -> np.ndarray:
    size = fft.next_fast_len(len(samples) + 512, real=True)
    gains = np.interp(np.log1p(fft.rfftfreq(size, 1 / SAMPLE_RATE)), np.log1p(hertz), decibels)
    return fft.irfft(fft.rfft(samples, size) * 10 ** (gains / 20).astype(np.float32), size)[: len(samples)]


# In the order that sound meets them.
_CHANGES: dict[str, Callable[[Samples, Rng], np.ndarray]] = {
    "speed": _speed,
    "crop": _crop,
    "reverb": _reverb,
    "colour": _colour,
    "noise": _noise,
    "telephone": _telephone,
    "gain": _gain,
}
