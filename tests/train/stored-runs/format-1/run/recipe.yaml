seed: 42
seeds: []
folds: null
score_test: true
cache_dir: null
license: null
card_notes: null
emotion:
  enabled: true
  data:
    corpus: folder
    dir:
    - corpus
    label_column: label
    encoding: utf-8
    ratios: null
    split_by: utterance
    seed: 42
    limit: 6
  encoder:
    backbone: hubert
    layers: 1
    freeze_front_end: true
    frozen_layers: 0
    pooling: mean
    layer_mix: false
    standardize: false
    block_seconds: 1.0
    dropout: null
  clips:
    window_seconds: 120.0
    trim: false
  dropout: 0.1
  head_learning_rate: null
  patience: 5
  batch_seconds: 60.0
  trainer:
    learning_rate: 1.0e-05
    lr_scheduler_type: linear
    per_device_train_batch_size: 1
    gradient_accumulation_steps: 16
    num_train_epochs: 20
    eval_strategy: steps
    eval_steps: 1
    metric_for_best_model: macro_f1
    max_steps: 2
    warmup_steps: 0
    logging_steps: 5
    bf16: false
    use_cpu: true
  augment:
    share: 0.0
    gain: 0.5
    speed: 0.3
    crop: 0.5
    colour: 0.5
    reverb: 0.25
    noise: 0.5
    telephone: 0.3
paralinguistic:
  enabled: false
  data:
    corpus: folder
    dir:
    - corpus
    label_column: label
    encoding: utf-8
    ratios: null
    split_by: utterance
    seed: 42
    limit: 6
  encoder:
    backbone: hubert
    layers: 1
    freeze_front_end: true
    frozen_layers: 0
    pooling: mean
    layer_mix: false
    standardize: false
    block_seconds: 1.0
    dropout: null
  clips:
    window_seconds: 120.0
    trim: true
  dropout: 0.1
  head_learning_rate: null
  patience: null
  batch_seconds: 60.0
  trainer:
    learning_rate: 1.0e-05
    lr_scheduler_type: linear
    per_device_train_batch_size: 2
    gradient_accumulation_steps: 16
    num_train_epochs: 20
    eval_strategy: steps
    metric_for_best_model: loss
    max_steps: 2
    warmup_steps: 0
    eval_steps: 1
    logging_steps: 5
    bf16: false
    use_cpu: true
  units: 100
  kmeans_frames: 200000
  mask_start_probability: 0.065
  mask_length: 10
timing:
  enabled: true
  data:
    corpus: folder
    dir:
    - corpus
    label_column: label
    encoding: utf-8
    ratios: null
    split_by: utterance
    seed: 42
    limit: 6
  encoder:
    backbone: hubert
    layers: 1
    freeze_front_end: true
    frozen_layers: 0
    pooling: mean
    layer_mix: false
    standardize: false
    block_seconds: 1.0
    dropout: null
  clips:
    window_seconds: 120.0
    trim: false
  dropout: 0.1
  head_learning_rate: null
  patience: 5
  batch_seconds: 60.0
  trainer:
    learning_rate: 1.0e-05
    lr_scheduler_type: linear
    per_device_train_batch_size: 1
    gradient_accumulation_steps: 16
    num_train_epochs: 20
    warmup_steps: 0
    weight_decay: 0.01
    eval_strategy: steps
    eval_steps: 1
    metric_for_best_model: v_f1
    max_steps: 2
    logging_steps: 5
    bf16: false
    use_cpu: true
  augment:
    share: 0.0
    gain: 0.5
    speed: 0.3
    crop: 0.5
    colour: 0.5
    reverb: 0.25
    noise: 0.5
    telephone: 0.3
  projection_size: 4
  balance: downsample
  calibrate: false
  threshold: 0.5
  target_precision: null
  label_meaning: null
  branches:
    emotion:
      source: null
      strategy: finetune
    paralinguistic: null
  fusion: concat
  lora:
    rank: 8
    alpha: 16.0
    dropout: 0.05
  downsample_to: null
  init_from: null
distil:
  enabled: true
  data:
    corpus: folder
    dir:
    - corpus
    label_column: label
    encoding: utf-8
    ratios: null
    split_by: utterance
    seed: 42
    limit: 6
  encoder:
    backbone: whisper
    layers: 1
    freeze_front_end: true
    frozen_layers: 1
    pooling: mean_std
    layer_mix: concat
    standardize: true
    block_seconds: 1.0
    dropout: null
  clips:
    window_seconds: 6.0
    trim: true
  dropout: 0.1
  head_learning_rate: 0.001
  patience: null
  batch_seconds: 60.0
  trainer:
    learning_rate: 1.0e-05
    label_smoothing_factor: 0.2
    num_train_epochs: 10
    warmup_steps: 0
    weight_decay: 0.01
    metric_for_best_model: roc_auc
    lr_scheduler_type: linear
    max_steps: 2
    eval_strategy: steps
    eval_steps: 1
    logging_steps: 5
    bf16: false
    use_cpu: true
  augment:
    share: 0.0
    gain: 0.5
    speed: 0.3
    crop: 0.5
    colour: 0.5
    reverb: 0.25
    noise: 0.5
    telephone: 0.3
  projection_size: 4
  balance: weights
  calibrate: true
  threshold: auto
  target_precision: null
  label_meaning: null
  teacher: null
  soft_weight: 0.5
  temperature: 2.0
  unlabelled: []
  extra: []
  extra_repeats: 1
