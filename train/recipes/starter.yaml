# The built-in starter: `small` as the teacher, distilled into a compact model. docs/starter.md has the command.
extends: small
license: cc-by-nc-sa-4.0
card_notes: |
  This is valtiming's starter. Its recall on spontaneous emotion is unmeasured. Its weights are CC BY-NC-SA 4.0, as its
  data is: RAVDESS (Livingstone and Russo) and nEMO (Christop), both CC BY-NC-SA 4.0, and EmoDB (Burkhardt and others,
  CC BY 4.0), which are acted; and as calm speech, SpokenWOZ calls (CC BY-NC 4.0) and Common Voice sentences (CC0).
  The calm utterances were cut by a voice activity detector and labelled by rule, not by a listener.

data:
  label_column: emotional

distil:
  enabled: true
  label_meaning: >-
    The starter model learned a stand-in, "this utterance carries emotion", not validation timing:
    train on real labels (valtiming train) for that.
  encoder: {frozen_layers: 2}  # on so few speakers, a trained encoder learns their voices
  extra_repeats: 8
  augment: {share: 0.8, speed: 0.8, colour: 0.3, reverb: 0.15, noise: 0.4, telephone: 0.4, gain: 0}
  trainer: {num_train_epochs: 8}
