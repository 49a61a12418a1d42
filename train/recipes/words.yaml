# A model that reads words alone, from typed dialogues or transcripts, on two CPU cores.
#   valtiming train words --output DIR data.dir=TABLE
extends: multimodal

timing:
  branches: {compact: null}
  augment: {share: 0}
