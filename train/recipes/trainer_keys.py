"""The `TrainingArguments` fields that a recipe may set. They stand apart so that reading a run needs no torch."""

BATCH = ("per_device_train_batch_size", "gradient_accumulation_steps")
LOADER_SETTINGS = ("num_workers", "pin_memory", "persistent_workers", "prefetch_factor", "multiprocessing_context")

# These leave the trained weights as they are, and so may change when a run is resumed.
INCIDENTAL = {
    *("logging_strategy", "logging_steps", "logging_first_step", "log_level", "log_level_replica", "log_on_each_node"),
    *("report_to", "run_name", "project", "trackio_space_id", "trackio_bucket_id", "trackio_static_space_id"),
    *("disable_tqdm", "debug", "skip_memory_metrics", "save_total_limit", "torch_empty_cache_steps"),
    *("ddp_backend", "ddp_timeout", "ddp_bucket_cap_mb", "per_device_eval_batch_size"),
    *(f"dataloader_{name}" for name in LOADER_SETTINGS),
}
# A setting that a later transformers adds is refused until it is listed here.
HONOURED = {
    *INCIDENTAL,
    *BATCH,
    *("num_train_epochs", "max_steps", "dataloader_drop_last", "label_smoothing_factor", "max_grad_norm"),
    *("learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps"),
    *("optim", "optim_args", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon"),
    *("eval_strategy", "eval_steps", "eval_delay", "eval_on_start", "metric_for_best_model", "greater_is_better"),
    *("use_cpu", "bf16", "fp16", "tf32", "full_determinism"),
    *("torch_compile", "torch_compile_backend", "torch_compile_mode"),
    *("activation_checkpointing", "activation_checkpointing_kwargs"),
    *("gradient_checkpointing", "gradient_checkpointing_kwargs"),
}
