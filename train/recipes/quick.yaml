# From timing labels alone to a calibrated compact model with its ONNX file, on two CPU cores.
#   valtiming train quick --output DIR data.dir=FOLDER
emotion: {enabled: false}
paralinguistic: {enabled: false}
timing: {enabled: false}

distil:
  enabled: true
  soft_weight: 0  # there is no teacher
  encoder: {frozen_layers: 2}  # only the head learns
  projection_size: 128
  # Altered clips keep the head from learning its speakers' voices. Each must pass the encoder, which takes most of the time.
  augment: {share: 0.3, speed: 1, crop: 0.5, colour: 0.8, reverb: 0.25, noise: 0.4, telephone: 0.25, gain: 0}
  trainer: {num_train_epochs: 4, per_device_train_batch_size: 32}
