"""Samples as a WAV file, for a browser to play."""

import io
import wave

from valtiming.audio.samples import SAMPLE_RATE, Samples


def wav_bytes(samples: Samples) -> bytes:
    """Mono samples at 16 kHz, as 16-bit PCM."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("=i2").tobytes())
    return buffer.getvalue()
