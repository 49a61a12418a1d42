extends: paper
data: {corpus: folder, dir: corpus, split_by: utterance, limit: 6}
encoder: {backbone: hubert, layers: 1}
trainer: {max_steps: 2, warmup_steps: 0, eval_strategy: steps, eval_steps: 1, logging_steps: 5, bf16: false, use_cpu: true}
paralinguistic: {enabled: false}
timing: {branches: {paralinguistic: null}, projection_size: 4}
distil: {enabled: true, projection_size: 4, encoder: {backbone: whisper, layers: 1, frozen_layers: 1}}
