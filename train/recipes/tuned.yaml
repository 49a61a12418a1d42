# The recipe that we recommend: the paper's backbone and corpora, with what helped on stand-in data.
# It is untested on HuBERT and on timing labels; docs/recipes.md has the experiments.
extends: paper

encoder:
  layers: 12
  pooling: mean_std
  layer_mix: concat
  standardize: true
clips:
  trim: true
  window_seconds: 10
trainer:
  num_train_epochs: 10
  warmup_steps: 0.1
  weight_decay: 0.01
  eval_strategy: epoch
  eval_steps: null

emotion:
  head_learning_rate: 3.0e-3
  augment: {share: 0.6, speed: 0.8}
  trainer: {label_smoothing_factor: 0.1}

paralinguistic:
  head_learning_rate: 1.0e-3

timing:
  data: {split_by: group}
  head_learning_rate: 5.0e-4
  augment: {share: 0.6, speed: 0.8}
  balance: weights
  calibrate: true
  threshold: auto
  trainer: {label_smoothing_factor: 0.2, metric_for_best_model: average_precision}
