"""Peak memory of all three stages on a corpus, and on one ten times its size. The backbone is tiny, so growth shows."""

import tempfile
from pathlib import Path

from common import VALTIMING, process, write_corpus
from transformers import HubertConfig, HubertModel

CLIPS, SECONDS = 300, 3


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sizes = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}
        HubertModel(HubertConfig(conv_dim=[16] * 7, **sizes)).save_pretrained(folder / "backbone")
        for count in (CLIPS, 10 * CLIPS):
            corpus = write_corpus(folder / f"corpus-{count}", [SECONDS] * count)
            settings = [f"encoder.backbone={folder / 'backbone'}", f"data={{dir: {corpus}, limit: null}}"]
            settings += ["trainer={num_train_epochs: 1, per_device_train_batch_size: 16}"]
            seconds, peak = process(VALTIMING, "train", "small", "--output", folder / f"run-{count}", *settings)
            print(
                f"{count} clips, {count * SECONDS / 3600:.2f} h: peak memory {peak:.0f} MB, {seconds:.0f} s", flush=True
            )


if __name__ == "__main__":
    main()
