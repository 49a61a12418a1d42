// Playing the recording, or one utterance of it. Only one sound plays at a time.
import { Notice, tell } from "./requests.js";

const panel = document.getElementById("recording");
const [whole, clip] = ["whole", "clip"].map((id) => document.getElementById(id));
let picked = null; // {index, loading}

/** Mark the utterance that is loading or playing, wherever it is drawn. */
export function markPlaying() {
  for (const element of panel.querySelectorAll("[data-index]")) {
    const mine = Number(element.dataset.index) === picked?.index;
    element.classList.toggle("vt-loading", mine && picked.loading);
    element.classList.toggle("vt-playing", mine && !picked.loading);
  }
}

function stopClip() {
  picked = null;
  clip.pause();
  markPlaying();
}

export function silence() {
  whole.pause();
  stopClip();
}

/** The browser's own player is shown only for a file that it can play. */
export function offerWhole(file) {
  silence();
  URL.revokeObjectURL(whole.src);
  Object.assign(whole, { hidden: true, src: URL.createObjectURL(file) });
}

/** `sound` promises a WAV file in base64. Picking an utterance again stops it, unless it has yet to start. */
export async function play(index, sound) {
  if (picked?.index === index) return picked.loading || stopClip();
  silence();
  const mine = (picked = { index, loading: true });
  markPlaying();
  try {
    const wav = await sound;
    if (picked !== mine) return;
    clip.src = `data:audio/wav;base64,${wav}`;
    await clip.play();
    mine.loading = false;
    markPlaying();
  } catch {
    if (picked !== mine) return;
    stopClip();
    tell(panel, new Notice("unplayable"));
  }
}

whole.onloadedmetadata = () => (whole.hidden = false);
whole.onplay = clip.onended = stopClip;
