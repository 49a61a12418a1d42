# The encoder and the augmentation of the built-in starter's voice. docs/starter.md has the commands that make it.
extends: quick
license: cc-by-nc-sa-4.0
card_notes: |
  This is valtiming's starter. Its recall on spontaneous emotion is unmeasured. Its weights are CC BY-NC-SA 4.0, as its
  data is. The acted speech is RAVDESS (Livingstone and Russo), nEMO (Christop) and the Korean emotional speech of KAIST
  and Selvas AI, all CC BY-NC-SA 4.0, and EmoDB (Burkhardt and others, CC BY 4.0). The calm speech is from SpokenWOZ
  (CC BY-NC 4.0), speechocean762 (Zhang and others), Common Voice (CC0), and Asterisk's Italian and Russian prompts (Carlo Flora; Maxim;
  CC BY 3.0). It was labelled neutral by rule, not by a listener. The encoder is OpenAI's Whisper (MIT).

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
