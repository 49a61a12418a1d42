extends: paper
data: {corpus: folder, dir: corpus, split_by: group, sample: 6}
encoder: {backbone: hubert, layers: 1}
trainer: {max_steps: 2, warmup_steps: 0, eval_strategy: steps, eval_steps: 1, bf16: false, use_cpu: true, learning_rate: 0.01}
paralinguistic: {units: 4, patience: 3, batch_seconds: 30}
timing: {projection_size: 4}
