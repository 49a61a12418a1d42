// The microphone. One request is in flight at a time and takes all the audio since the last, so none is lost.
const INTERVAL = 100; // milliseconds
const TAP = `registerProcessor("tap", class extends AudioWorkletProcessor {
  process([[samples]]) { if (samples) this.port.postMessage(samples); return true; }
});`;
const button = element.querySelector("#vt-listen");
const level = element.querySelector(".vt-level");
const listening = () => button.ariaPressed === "true";

function tell(notice) {
  for (const line of element.querySelectorAll("[data-notice]")) line.hidden = line.dataset.notice !== notice;
}

function encode(pieces) {
  const pcm = Int16Array.from(pieces.flatMap((piece) => [...piece]), (x) => 32767 * Math.max(-1, Math.min(1, x)));
  level.style.setProperty("--level", Math.sqrt(pcm.reduce((peak, x) => Math.max(peak, x), 0) / 32767));
  return btoa(Array.from(new Uint8Array(pcm.buffer), (byte) => String.fromCharCode(byte)).join(""));
}

async function listen(microphone, context) {
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([TAP], { type: "text/javascript" })));
  const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  const pieces = [];
  const decisions = [];
  tap.port.onmessage = ({ data }) => listening() && pieces.push(data);
  context.createMediaStreamSource(microphone).connect(tap);
  let { token, notice } = await server.open_stream(context.sampleRate);
  trigger("change", { decisions });
  for (let last = false; !last && !notice; ) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL));
    last = !listening();
    const answer = await server.hear({ token, last, pcm: encode(pieces.splice(0)) });
    decisions.push(...answer.decisions);
    if (answer.decisions.length) trigger("change", { decisions: [...decisions] });
    notice = answer.notice;
  }
  return notice;
}

button.addEventListener("click", async () => {
  if (listening()) return Object.assign(button, { ariaPressed: "false", disabled: true });
  button.ariaPressed = "true";
  tell(null);
  const context = new AudioContext();
  let microphone;
  try {
    // The browser's clean-up would flatten the loudness and breath that the model listens to.
    const audio = { autoGainControl: false, noiseSuppression: false, echoCancellation: false };
    microphone = await navigator.mediaDevices.getUserMedia({ audio });
    tell(await listen(microphone, context));
  } catch {
    tell(microphone ? "lost" : "microphone");
  }
  microphone?.getTracks().forEach((track) => track.stop());
  context.close();
  level.style.setProperty("--level", 0);
  Object.assign(button, { ariaPressed: "false", disabled: false });
});
