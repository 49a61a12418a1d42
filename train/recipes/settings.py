"""What a recipe may say. docs/recipes.md describes each setting."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from valtiming.data_builders.schema import SplitBy
from valtiming.hearing_valtiming import MAX_WINDOW_SECONDS
from valtiming.inference import store

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Paths = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]

STAGES = ("emotion", "paralinguistic", "timing", "distil")
SETTINGS_FILE = "settings.json"  # in a stage's folder
# The `trainer` settings that leave the weights as they are, and so may change when a run is resumed.
INCIDENTAL = {
    *("logging_strategy", "logging_steps", "logging_first_step", "log_level", "log_level_replica", "log_on_each_node"),
    *("report_to", "run_name", "project", "trackio_space_id", "trackio_bucket_id", "trackio_static_space_id"),
    *("disable_tqdm", "debug", "skip_memory_metrics", "save_total_limit", "torch_empty_cache_steps"),
    *("ddp_backend", "ddp_timeout", "ddp_bucket_cap_mb", "per_device_eval_batch_size"),
    *("dataloader_num_workers", "dataloader_pin_memory", "dataloader_persistent_workers"),
    *("dataloader_prefetch_factor", "dataloader_multiprocessing_context"),
}
WORDS = "words"  # the name of the text branch
_BATCH = {"per_device_train_batch_size": 16, "gradient_accumulation_steps": 1}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Data(Settings):
    corpus: Literal["folder", "meld_st", "jvnv", "tesc"] = "folder"
    dir: Paths | None = None
    label_column: str = "label"
    encoding: str = "utf-8"
    ratios: list[float] | None = None
    split_by: SplitBy = "group"
    seed: int = 42  # of the split, which stays the same when the training seed changes
    limit: Count | None = None  # the most training rows; the held-out splits stay whole
    sample: Count | None = None  # the most rows taken from each split


class EncoderSettings(Settings):
    backbone: str = "yky-h/japanese-hubert-large"
    layers: Count | None = None
    freeze_front_end: bool = True
    frozen_layers: int = Field(default=0, ge=0)
    pooling: Literal["mean", "mean_std", "mean_std_recent"] = "mean"
    layer_mix: bool | Literal["concat"] = False
    standardize: bool = False
    block_seconds: float = Field(default=1.0, ge=0.1, le=30)  # Whisper only
    dropout: Share | None = None  # inside the encoder; by default the backbone's own


class Clips(Settings):
    window_seconds: float = Field(default=MAX_WINDOW_SECONDS, ge=0.5, le=MAX_WINDOW_SECONDS)
    trim: bool = True


class Augment(Settings):
    """The chance that a training clip is altered at all, and then of each alteration."""

    share: Share = 0.0
    copies: Count | None = None  # of each clip, where frozen layers' output is kept; by default, share * epochs
    gain: Share = 0.5
    speed: Share = 0.3
    crop: Share = 0.5
    colour: Share = 0.5
    reverb: Share = 0.25
    noise: Share = 0.5
    telephone: Share = 0.3
    babble: Share = 0.0
    breath: Share = 0.0
    knock: Share = 0.0
    rooms: Paths = []  # impulse responses, which half of the reverberation then uses
    noises: Paths = []  # recordings, which half of the noise is then cut from


class Stage(Settings):
    enabled: bool = True
    data: Data = Data()
    encoder: EncoderSettings = EncoderSettings()
    clips: Clips = Clips()
    dropout: Share = 0.1
    head_learning_rate: Positive | None = None
    patience: Count | None = None
    trainer: dict[str, Any] = {}

    def encoder_of(self, branch: str) -> EncoderSettings:
        return getattr(self, "text_encoder", self.encoder) if branch == WORDS else self.encoder

    @property
    def batch_size(self) -> int:
        """The clips of one optimiser step on one device."""
        size, steps = (self.trainer.get(key, default) for key, default in _BATCH.items())
        return size * steps

    def identity(self) -> dict[str, Any]:
        """What the stage's result rests on. How a step is cut into passes does not change its gradient."""
        lasting = {key: value for key, value in self.trainer.items() if key not in {*INCIDENTAL, *_BATCH}}
        return self.model_dump(mode="json") | {"trainer": lasting | {"per_device_train_batch_size": self.batch_size}}


class EmotionStage(Stage):
    augment: Augment = Augment()


class ParalinguisticStage(Stage):
    units: int = Field(default=100, ge=2)
    kmeans_frames: Count = 200_000
    mask_start_probability: Share = 0.065
    mask_length: Count = 10


class DecidingStage(Stage):
    """A stage that ends in a detector."""

    augment: Augment = Augment()
    projection_size: Count = 256
    balance: Literal["downsample", "weights", "none"] = "weights"
    calibrate: bool = True
    threshold: Share | Literal["auto"] = "auto"
    target_precision: Annotated[float, Field(gt=0, le=1)] | None = None
    label_meaning: str | None = None
    emotion_copies: Count | None = None  # augmented copies of each clip for the emotion head

    def strategy(self, branch: str) -> str:
        """A recipe that does not name the words leaves those of the model that it starts from as they are."""
        named = getattr(self, "branches", {}).get(branch)
        return named.strategy if named else "frozen" if branch == WORDS else "finetune"

    @model_validator(mode="after")
    def _one_way_to_a_threshold(self) -> Self:
        if self.target_precision is not None and self.threshold != "auto":
            raise ValueError("target_precision needs threshold=auto")
        return self


class BranchSettings(Settings):
    source: str | None = None  # by default the stage of the same name, or else the backbone
    strategy: Literal["finetune", "frozen", "lora"] = "finetune"


class Lora(Settings):
    rank: Count = 8
    alpha: Positive = 16
    dropout: Share = 0.05


class TimingStage(DecidingStage):
    branches: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], BranchSettings | None] = {
        "emotion": BranchSettings(),
        "paralinguistic": BranchSettings(),
    }
    text_encoder: EncoderSettings = EncoderSettings(
        backbone="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    )
    input_dropout: Annotated[float, Field(ge=0, le=0.5)] = 0.15  # the chance of hiding each input of a row with both
    fusion: str = "concat"
    lora: Lora = Lora()
    downsample_to: Count | None = None  # rows of the majority class to keep; by default, as many as the minority has
    init_from: str | None = None
    onnx: bool = False  # end with an int8 ONNX file

    @property
    def used_branches(self) -> dict[str, BranchSettings]:
        return {name: branch for name, branch in self.branches.items() if branch is not None}

    @model_validator(mode="after")
    def _named_branches(self) -> Self:
        for name, branch in self.used_branches.items():
            if name not in (*STAGES[:2], "compact", WORDS) and not branch.source and not self.init_from:
                raise ValueError(f"the branch {name} is named after no stage, so it needs a source")
        if not self.used_branches:
            raise ValueError("the model needs a branch")
        return self


class DistilStage(DecidingStage):
    enabled: bool = False
    encoder: EncoderSettings = EncoderSettings(
        backbone="openai/whisper-tiny", layers=2, pooling="mean_std", layer_mix="concat", standardize=True
    )
    clips: Clips = Clips(window_seconds=6)
    projection_size: Count = 64
    head_learning_rate: Positive | None = 1e-3
    trainer: dict[str, Any] = {
        "learning_rate": 1e-5,
        "label_smoothing_factor": 0.2,
        "num_train_epochs": 10,
        "warmup_steps": 0.1,
        "weight_decay": 0.01,
        "metric_for_best_model": "roc_auc",
    }
    teacher: str | None = None  # by default, this run's timing stage
    soft_weight: Share = 0.5
    temperature: Positive = 2.0
    unlabelled: Paths = []  # learned from the teacher alone
    extra: Paths = []  # learned from their labels alone: speech on which the teacher cannot be trusted
    extra_repeats: Count = 1

    # What the timing stage lets a recipe choose.
    fusion: ClassVar = "concat"
    input_dropout: ClassVar = 0
    init_from: ClassVar = None
    downsample_to: ClassVar = None
    onnx: ClassVar = True


def input_of(branch: str) -> str:
    return "text" if branch == WORDS else "audio"


def _inputs_of_model(model: str) -> list[str]:
    branches = store.read_config(store.find_model(model, weights=False))["branches"]
    return [branch.get("modality", "audio") for branch in branches]


class Origin(NamedTuple):
    """Where an encoder's weights come from."""

    backbone: str  # a Hub id or a folder
    settings: EncoderSettings  # those that the backbone is first loaded with
    stage: str | None = None  # the stage of this run that trains it on the way


class Recipe(Settings):
    seed: int = Field(default=42, ge=0, lt=2**32)
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = []
    folds: Annotated[int, Field(ge=3)] | None = None
    score_test: bool = True
    cache_dir: str | None = None
    license: str | None = None  # for the model card: a Hub licence id
    card_notes: str | None = None  # for the model card: Markdown on the data's authors and the model's limits
    overwrite: bool = Field(default=False, exclude=True)  # `--overwrite`; a run does not record it
    emotion: EmotionStage = EmotionStage()
    paralinguistic: ParalinguisticStage = ParalinguisticStage()
    timing: TimingStage = TimingStage()
    distil: DistilStage = DistilStage()

    def stage(self, name: str) -> Stage:
        return getattr(self, name)

    def origins(self, name: str) -> dict[str, Origin]:
        """Where each of a stage's encoders gets its weights.

        A model that timing goes on from keeps its own. If the recipe has both inputs, it gains the one that it lacks.
        """
        own = self.stage(name).encoder
        if name != "timing":
            return {name: Origin(own.backbone, own)}
        origins = {}
        for key, branch in self.timing.used_branches.items():
            if self.timing.init_from and (len(self._own_inputs()) < 2 or input_of(key) in self._earlier_inputs()):
                continue
            own = self.timing.encoder_of(key)
            if key in STAGES[:2] and self.stage(key).enabled and not branch.source:
                origins[key] = Origin(self.stage(key).encoder.backbone, self.stage(key).encoder, stage=key)
            else:
                origins[key] = Origin(branch.source or own.backbone, own)
        return origins

    def inputs(self, name: str) -> list[str]:
        """What a stage's model takes: "audio", "text" or both."""
        earlier = self._earlier_inputs() if name == "timing" else set()
        return sorted({*earlier, *map(input_of, self.origins(name))})

    def _own_inputs(self) -> set[str]:
        return set(map(input_of, self.timing.used_branches))

    def _earlier_inputs(self) -> set[str]:
        return set(_inputs_of_model(self.timing.init_from)) if self.timing.init_from else set()

    def needs(self, name: str) -> list[str]:
        """The stages whose results this one starts from."""
        if name == "distil" and not self.distil.teacher:
            return ["timing"] if self.timing.enabled or self.distil.soft_weight or self.distil.unlabelled else []
        return [stage for stage in STAGES if any(origin.stage == stage for origin in self.origins(name).values())]
