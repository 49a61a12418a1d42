# `quick`, with a text branch beside the voice. A row may have audio, text or both.
#   valtiming train multimodal --output DIR data.dir=FOLDER
extends: quick

timing:
  branches:
    words: {strategy: frozen}  # on typed dialogues, fine-tuning took five times as long and gained nothing
  text_encoder: {layers: 8, standardize: true}
