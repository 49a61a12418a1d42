"""Writes silero_vad.onnx from the silero-vad package's 16 kHz model: the same weights and the same function.

The original takes one stream at a time, and its convolutions, over four steps or fewer, run a frame at a time. Here
they are matrix products over all frames of all streams. Run it with the `dev` extra installed.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

GRAPH = """
<ir_version: 8, opset_import: ["": 16]>
silero (float[frames, streams, 576] input, float[1, streams, 128] h, float[1, streams, 128] c)
    => (float[frames, streams] speech, float[1, streams, 128] hn, float[1, streams, 128] cn) {
    rows = Reshape(input, row_shape)
    padded = Pad<mode = "reflect">(rows, end_padding)
    hops = Reshape(padded, hop_shape)
    halves = Gather<axis = 1>(hops, window_hops)
    windows = Reshape(halves, window_shape)
    real = MatMul(windows, cosines)
    imaginary = MatMul(windows, sines)
    real2 = Mul(real, real)
    imaginary2 = Mul(imaginary, imaginary)
    power = Add(real2, imaginary2)
    magnitude = Sqrt(power)
    bordered = Pad(magnitude, step_padding)
    taps = Gather<axis = 1>(bordered, tap_steps)
    x0 = Reshape(taps, tap_shape)
    y0 = Gemm(x0, w0, b0)
    steps = Relu(y0)
    x1 = Reshape(steps, step_shape)
    y1 = Gemm(x1, w1, b1)
    x2 = Relu(y1)
    y2 = Gemm(x2, w2, b2)
    x3 = Relu(y2)
    y3 = Gemm(x3, w3, b3)
    encoded = Relu(y3)
    sizes = Shape<end = 2>(input)
    sequence_shape = Concat<axis = 0>(sizes, rest)
    sequence = Reshape(encoded, sequence_shape)
    states, hn, cn = LSTM<hidden_size = 128>(sequence, lstm_w, lstm_r, lstm_b, "", h, c)
    x4 = Relu(states)
    y4 = MatMul(x4, w4)
    logits = Add(y4, b4)
    probabilities = Sigmoid(logits)
    speech = Reshape(probabilities, sizes)
}
"""


def dense(kernel: np.ndarray, steps: int, stride: int) -> np.ndarray:
    """A convolution of width 3, padded by 1, as a matrix from (steps * inputs) to (fewer steps * outputs)."""
    starts = range(0, steps, stride)
    matrix = np.zeros((steps + 2, kernel.shape[1], len(starts), len(kernel)), np.float32)
    for index, start in enumerate(starts):
        matrix[start : start + 3, :, index] = kernel.T
    return matrix[1:-1].reshape(steps * kernel.shape[1], -1)


def convert() -> onnx.ModelProto:
    source = onnx.load(str(files("silero_vad") / "data" / "silero_vad_16k_sequence.onnx"))
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in source.graph.initializer}
    (lstm,) = (node for node in source.graph.node if node.op_type == "LSTM")
    cosines, sines = np.split(weights["stft.forward_basis_buffer"][:, 0].T, 2, axis=1)
    constants = {
        "row_shape": [-1, 576],
        "end_padding": [0, 0, 0, 64],
        "hop_shape": [-1, 5, 128],
        "window_hops": [[step, step + 1] for step in range(4)],
        "window_shape": [-1, 4, 256],
        "step_padding": [0, 1, 0, 0, 1, 0],
        "tap_steps": [[step, step + 1, step + 2] for step in range(4)],
        "tap_shape": [-1, 3 * 129],
        "step_shape": [-1, 4 * 128],
        "rest": [-1],
        "cosines": cosines,
        "sines": sines,
        "w0": weights["encoder.0.weight"].T.reshape(3 * 129, -1),
        "w1": dense(weights["encoder.1.weight"], 4, 2),
        "w2": dense(weights["encoder.2.weight"], 2, 2),
        "w3": dense(weights["encoder.3.weight"], 1, 1),
        "w4": weights["output.weight"][0],
        "b0": weights["encoder.0.bias"],
        "b1": np.tile(weights["encoder.1.bias"], 2),
        "b2": weights["encoder.2.bias"],
        "b3": weights["encoder.3.bias"],
        "b4": weights["output.bias"],
        **{f"lstm_{part}": weights[name] for part, name in zip("wrb", lstm.input[1:4], strict=True)},
    }
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(convert(), Path(__file__).with_name("silero_vad.onnx"))
