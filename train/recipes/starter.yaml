# The encoder and the augmentation of the built-in starter's voice. docs/starter.md has the commands that make it.
extends: quick
license: cc-by-nc-sa-4.0
data:
  label_column: distress

timing:
  label_meaning: >-
    The starter model learned a stand-in, "this voice sounds distressed", not validation timing:
    train on real labels (valtiming train) for that.
  emotion_copies: 15
  # Every emotion meets every room and channel, so that none of them comes to mean calm.
  augment:
    {share: 0.9, copies: 15, speed: 1, crop: 0.5, colour: 0.85, reverb: 0.5, babble: 0.3, noise: 0.35, breath: 0.08,
     knock: 0.06, telephone: 0.22, gain: 0}
