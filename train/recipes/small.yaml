# The paper's three stages, cut down to run on two CPU cores.
#   valtiming train small --output DIR data.dir=FOLDER
encoder:
  backbone: openai/whisper-base
  layers: 4
  frozen_layers: 3
  block_seconds: 4
  pooling: mean_std
  layer_mix: true
  standardize: true
clips:
  window_seconds: 8
trainer:
  warmup_steps: 0.1
  weight_decay: 0.01
  per_device_train_batch_size: 16

emotion:
  head_learning_rate: 1.0e-3
  trainer: {num_train_epochs: 3, learning_rate: 1.0e-4}

paralinguistic:
  data: {sample: 160}
  clips: {window_seconds: 8}
  head_learning_rate: 5.0e-3
  trainer: {num_train_epochs: 2, per_device_train_batch_size: 4, learning_rate: 2.0e-4}

timing:
  branches: {emotion: {strategy: frozen}, paralinguistic: {strategy: frozen}}
  encoder: {layer_mix: concat}
  head_learning_rate: 5.0e-4
  trainer: {num_train_epochs: 8, learning_rate: 2.0e-5, label_smoothing_factor: 0.2, metric_for_best_model: roc_auc}
