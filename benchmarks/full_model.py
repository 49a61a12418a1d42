"""The paper's two-branch model at full size, with random weights, beside two stock HubertModels in fp32."""

import tempfile
from pathlib import Path

import torch
from common import HUBERT_LARGE, print_load, report, side_by_side, speech
from transformers import AutoConfig, HubertModel

import valtiming
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.configuration_valtiming import ValTimingConfig
from valtiming.hub.export import export
from valtiming.modeling_valtiming import ValTimingModel


def main() -> None:
    print_load()
    clip, threads = speech(5), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as scratch:
        encoder = HUBERT_LARGE | {"mask_time_prob": 0.0}
        branches = [{"name": name, "encoder": encoder} for name in ("emotion", "paralinguistic")]
        ValTimingModel(ValTimingConfig(branches, shared_front_end=True, trim=False)).save_pretrained(scratch)
        detector = valtiming.load(export(scratch, Path(scratch)), threads=threads)
    stock = [HubertModel(AutoConfig.for_model(**HUBERT_LARGE)).eval() for _ in range(2)]

    @torch.inference_mode()
    def run_stock() -> None:
        for model in stock:
            model(torch.from_numpy(clip)[None])

    times = side_by_side([lambda: detector.score(clip, SAMPLE_RATE), run_stock], 5)
    report(f"full model, 5 s clip, {threads} threads", *times, "s", "two HubertModels")


if __name__ == "__main__":
    main()
