"""The paper's experiments, the tables that they stand in, and the figures that it prints."""

from collections.abc import Sequence
from dataclasses import dataclass

from valtiming.errors import ValTimingError

SCORES = ("v_precision", "v_f1", "nv_f1", "macro_f1")
PROPOSED = "proposed"

# The paper names only families. Plain HuBERT is by default the recipe's own backbone. An LLM has no default.
DEFAULT_MODELS = {
    "hubert": None,
    "xlsr": "jonatasgrosman/wav2vec2-large-xlsr-53-japanese",
    "bert": "tohoku-nlp/bert-base-japanese-v3",
    "modernbert": "sbintuitions/modernbert-ja-130m",
}


@dataclass(frozen=True)
class Fused:
    """The branches of stages 1 and 2, each with its strategy; None leaves one out."""

    paralinguistic: str | None = "finetune"
    emotion: str | None = "finetune"
    fusion: str = "concat"

    @property
    def strategies(self) -> dict[str, str]:
        return {name: strategy for name in ("emotion", "paralinguistic") if (strategy := getattr(self, name))}


@dataclass(frozen=True)
class PlainSpeech:
    family: str  # a key of DEFAULT_MODELS


@dataclass(frozen=True)
class Text:
    family: str


@dataclass(frozen=True)
class Llm:
    family: str
    shots: int


Experiment = Fused | PlainSpeech | Text | Llm

# Each with its SCORES in percent, as printed. Run in this order, so that a wrong key shows at once.
EXPERIMENTS: dict[str, tuple[Experiment, tuple[float, float, float, float]]] = {
    "llama-0": (Llm("llama", 0), (33.91, 49.04, 40.48, 44.76)),
    "llama-3": (Llm("llama", 3), (33.69, 50.30, 46.10, 48.20)),
    "gpt-0": (Llm("gpt", 0), (39.97, 49.43, 58.97, 54.20)),
    "gpt-3": (Llm("gpt", 3), (39.44, 46.55, 61.93, 54.24)),
    "bert": (Text("bert"), (39.96, 41.62, 66.76, 54.19)),
    "modernbert": (Text("modernbert"), (41.32, 44.65, 68.65, 56.65)),
    "hubert": (PlainSpeech("hubert"), (38.51, 51.12, 49.77, 50.45)),
    "xlsr": (PlainSpeech("xlsr"), (37.04, 47.62, 52.17, 48.89)),
    PROPOSED: (Fused(), (47.96, 54.34, 70.41, 62.37)),
    "paralinguistic": (Fused(emotion=None), (52.54, 46.27, 76.47, 61.37)),
    "emotion": (Fused(paralinguistic=None), (45.63, 52.81, 67.94, 60.73)),
    "attention": (Fused(fusion="attention"), (43.81, 51.11, 66.15, 58.63)),
    "gated": (Fused(fusion="gated"), (44.00, 50.29, 67.17, 58.73)),
    "mha": (Fused(fusion="mha"), (46.67, 50.91, 70.55, 60.73)),
    "frozen-both": (Fused("frozen", "frozen"), (0.00, 0.00, 79.45, 39.72)),
    "frozen-emotion": (Fused(emotion="frozen"), (44.90, 50.87, 68.16, 59.52)),
    "frozen-paralinguistic": (Fused(paralinguistic="frozen"), (61.90, 27.08, 79.65, 53.37)),
    "lora-paralinguistic": (Fused(paralinguistic="lora"), (48.53, 46.15, 74.07, 60.11)),
    "lora-emotion": (Fused(emotion="lora"), (48.61, 47.62, 73.72, 60.67)),
}

# Number -> (title, each row's experiment -> its label).
TABLES = {
    2: (
        "Language and speech baselines",
        {
            "bert": "BERT",
            "modernbert": "ModernBERT",
            "llama-0": "Llama, zero-shot",
            "llama-3": "Llama, 3-shot",
            "gpt-0": "GPT, zero-shot",
            "gpt-3": "GPT, 3-shot",
            "hubert": "HuBERT",
            "xlsr": "XLSR-53",
            PROPOSED: "Proposed",
        },
    ),
    3: ("Each branch alone", {"paralinguistic": "Paralinguistic", "emotion": "Emotion", PROPOSED: "Proposed"}),
    4: ("Fusion", {"attention": "Attention", "gated": "Gated", "mha": "MHA", PROPOSED: "Concat"}),
    5: (
        "Training strategy (paralinguistic / emotion)",
        {
            "frozen-both": "Freeze / Freeze",
            "frozen-emotion": "Fine-tune / Freeze",
            "frozen-paralinguistic": "Freeze / Fine-tune",
            "lora-paralinguistic": "LoRA / Fine-tune",
            "lora-emotion": "Fine-tune / LoRA",
            PROPOSED: "Fine-tune / Fine-tune",
        },
    ),
}


def select(rows: Sequence[str] = (), tables: Sequence[int] = ()) -> list[str]:
    """The experiments that are named, or that stand in the named tables; all of them if nothing is named."""
    wanted = {name.strip().lower() for name in rows} | {name for number in tables for name in TABLES[number][1]}
    if unknown := wanted - set(EXPERIMENTS):
        raise ValTimingError(f"no row {min(unknown)!r}; the rows are {', '.join(EXPERIMENTS)}")
    return [name for name in EXPERIMENTS if name in wanted or not wanted]
