# From timing labels alone to a calibrated compact model with its ONNX file, in about a minute on two CPU cores.
#   valtiming train quick --output DIR data.dir=FOLDER
emotion: {enabled: false}
paralinguistic: {enabled: false}
timing: {enabled: false}

distil:
  enabled: true
  soft_weight: 0  # there is no teacher
  encoder: {frozen_layers: 2}  # each clip passes the encoder once, and only the head learns
  projection_size: 128
  trainer: {per_device_train_batch_size: 32, logging_steps: 1000}
