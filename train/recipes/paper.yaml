# The paper's system, with every hyperparameter of its section 3.2. What it leaves unsaid is marked "ours".
#   valtiming train paper --output DIR emotion.data.dir=MELD-ST paralinguistic.data.dir=jvnv_v1 timing.data.dir=TESC
seed: 42

encoder:
  backbone: yky-h/japanese-hubert-large
  freeze_front_end: true  # ours
  pooling: mean
clips:
  trim: false  # utterances are taken whole
trainer:
  learning_rate: 1.0e-5
  lr_scheduler_type: linear  # ours: the Trainer's default, as is clipping gradients to a norm of 1
  # Ours: bf16 where the hardware has it. The paper accumulates 16 passes a step; fewer and larger ones give the same
  # gradient, and suit a GPU.

emotion:
  data: {corpus: meld_st}
  dropout: 0.1
  patience: 5
  trainer:
    per_device_train_batch_size: 8
    gradient_accumulation_steps: 2
    num_train_epochs: 20  # ours: early stopping ends it sooner
    eval_strategy: steps
    eval_steps: 500
    metric_for_best_model: macro_f1

paralinguistic:
  data: {corpus: jvnv}
  # Ours: 13 MFCCs from 40 mel bands, with two orders of deltas; mini-batch k-means, the best of three starts.
  units: 100
  kmeans_frames: 200000
  mask_start_probability: 0.065
  mask_length: 10
  trainer:
    per_device_train_batch_size: 8
    gradient_accumulation_steps: 4
    num_train_epochs: 20
    eval_strategy: epoch
    metric_for_best_model: loss

timing:
  data: {corpus: tesc, split_by: utterance}  # ours: the paper does not say how it split
  branches:  # ours: with the strategy `frozen`, a branch's encoder takes no dropout
    emotion: {strategy: finetune}
    paralinguistic: {strategy: finetune}
  fusion: concat
  projection_size: 256
  dropout: 0.1
  balance: downsample  # ours: to 1:1, which suits any corpus; downsample_to=329 keeps the paper's exact count
  calibrate: false
  threshold: 0.5
  patience: 5
  trainer:
    per_device_train_batch_size: 4
    gradient_accumulation_steps: 4
    num_train_epochs: 20
    warmup_steps: 100
    weight_decay: 0.01
    eval_strategy: steps
    eval_steps: 100
    metric_for_best_model: v_f1
