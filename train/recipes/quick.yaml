# From timing labels alone to a calibrated compact model with its ONNX file, on two CPU cores.
#   valtiming train quick --output DIR data.dir=FOLDER
emotion: {enabled: false}
paralinguistic: {enabled: false}

timing:
  branches: {emotion: null, paralinguistic: null, compact: {}}
  encoder:
    backbone: openai/whisper-tiny
    layers: 2
    frozen_layers: 2  # only the head learns
    pooling: mean_std_recent
    layer_mix: concat
    standardize: true
  clips: {window_seconds: 6}
  projection_size: 128
  head_learning_rate: 1.0e-3
  onnx: true
  # Altered clips keep the head from learning its speakers' voices. Each copy must pass the encoder, which takes most of the time.
  augment:
    {share: 0.4, copies: 1, speed: 1, crop: 0.5, colour: 0.8, reverb: 0.4, babble: 0.2, noise: 0.35, breath: 0.05,
     knock: 0.03, telephone: 0.2, gain: 0}
  trainer:
    num_train_epochs: 4
    per_device_train_batch_size: 32
    per_device_eval_batch_size: 32
    learning_rate: 1.0e-5
    label_smoothing_factor: 0.2
    warmup_steps: 0.1
    weight_decay: 0.01
    metric_for_best_model: roc_auc
