// One row's audio: its waveform, its playback, and whether the utterance has been heard.
const BARS = 180;
const HEARD_AFTER = 0.6; // seconds of the utterance; longer than a double click
const $ = (id) => document.getElementById(id);
const context = new AudioContext();

export class Player {
  buffer = null;
  #turn = 0; // counts stops, so that a start that was still waiting is dropped
  #source;
  #timer;

  constructor({ lead, seconds }, onHeard) {
    Object.assign(this, { lead, seconds, onHeard });
    this.#draw();
  }

  async decode(bytes) {
    this.buffer = await context.decodeAudioData(bytes);
  }

  show() {
    this.#draw();
    if (navigator.userActivation?.hasBeenActive) this.play(0); // until then, browsers allow no sound
  }

  async play(from) {
    this.stop();
    const turn = this.#turn;
    await context.resume();
    if (turn !== this.#turn) return;
    const { buffer } = this;
    this.#source = new AudioBufferSourceNode(context, { buffer });
    this.#source.connect(context.destination);
    this.#source.start(0, from);
    const left = [`${(100 * from) / buffer.duration}%`, "100%"];
    $("playhead").animate({ left, opacity: [1, 1] }, 1000 * (buffer.duration - from));
    this.#timer = setTimeout(this.onHeard, 1000 * (this.lead - from + HEARD_AFTER));
  }

  stop() {
    this.#turn++;
    this.#source?.stop();
    clearTimeout(this.#timer);
    for (const animation of $("playhead").getAnimations()) animation.cancel();
  }

  #draw() {
    const samples = this.buffer?.getChannelData(0) ?? new Float32Array();
    const size = samples.length / BARS;
    const peak = (part) => part.reduce((most, x) => Math.max(most, Math.abs(x)), 1e-4);
    const peaks = Array.from({ length: BARS }, (_, bar) => peak(samples.subarray(bar * size, (bar + 1) * size)));
    const heights = peaks.map((height) => 0.6 + (48 * height) / Math.max(peak(peaks), 0.01));
    const bars = heights.map((height, bar) => `M${bar + 0.5},${50 - height}v${2 * height}`);
    const share = this.lead / (this.lead + this.seconds) || 0; // a missing clip has no length
    $("wave").querySelector("svg").setAttribute("viewBox", `0 0 ${BARS} 100`);
    $("wave-lead").setAttribute("d", bars.slice(0, Math.round(share * BARS)).join(""));
    $("wave-utterance").setAttribute("d", bars.slice(Math.round(share * BARS)).join(""));
    $("lead").style.width = `${100 * share}%`;
  }
}
