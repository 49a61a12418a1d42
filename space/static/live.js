// The Live tab. One request is in flight at a time and takes all the audio since the last, so none is lost.
import { Board, showingNewest } from "./board.js";
import { onMicrophone } from "./microphone.js";
import { Notice, post, sleep } from "./requests.js";

const INTERVAL = 100; // milliseconds
const PATIENCE = 15_000; // with a dropped connection; the server holds a stream for twice as long
const TAP = `registerProcessor("tap", class extends AudioWorkletProcessor {
  process([[samples]]) { if (samples) this.port.postMessage(samples); return true; }
});`;
const panel = document.getElementById("live");
const board = new Board(panel, showingNewest(panel), PATIENCE);
const result = { name: "microphone", seconds: 0, decisions: [] }; // its clock stands still while the microphone is off
const showReconnecting = (shown) => (panel.querySelector(".vt-reconnecting").hidden = !shown);
const showLevel = (level) => panel.querySelector(".vt-level").style.setProperty("--level", level);

async function listen(context, microphone, stopped) {
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([TAP], { type: "text/javascript" })));
  const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const samples = [];
  tap.port.onmessage = ({ data }) => stopped.aborted || samples.push(...data);
  context.createMediaStreamSource(microphone).connect(tap);
  const { token } = await post(`live?rate=${context.sampleRate}`);
  const options = { headers: { "x-stream": token }, patience: PATIENCE, retrying: () => showReconnecting(true) };
  const earlier = result.seconds;
  for (let number = 0, last = false; !last; number++) {
    await sleep(INTERVAL);
    last = stopped.aborted;
    const pcm = Int16Array.from(samples.splice(0), (x) => 32767 * Math.max(-1, Math.min(1, x)));
    showLevel(Math.sqrt(pcm.reduce((peak, x) => Math.max(peak, x), 0) / 32767));
    const { decisions, full } = await post(`hear?number=${number}&last=${last}`, pcm, options);
    showReconnecting(false);
    result.seconds += pcm.length / context.sampleRate;
    result.decisions.push(...decisions.map((d) => ({ ...d, start: earlier + d.start, end: earlier + d.end })));
    if (decisions.length) board.show(result);
    if (full) throw new Notice("full");
  }
}

onMicrophone(document.getElementById("listen"), (microphone, stopped) => {
  const context = new AudioContext();
  return listen(context, microphone, stopped).finally(() => {
    context.close();
    showLevel(0);
    showReconnecting(false);
  });
});
