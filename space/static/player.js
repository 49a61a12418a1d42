// Playing the recording, or one utterance of it. Only one sound plays at a time.
import { Notice, tell } from "./requests.js";
import { showPlayhead } from "./timeline.js";

const panel = document.getElementById("recording");
const [whole, clip] = ["whole", "clip"].map((id) => document.getElementById(id));
let picked = null; // {index, start, loading}
let frame;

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

/** A file's length in seconds, if the browser can tell. */
export function duration(file) {
  const audio = Object.assign(new Audio(), { preload: "metadata", src: URL.createObjectURL(file) });
  return new Promise((resolve) => (audio.onloadedmetadata = audio.onerror = () => resolve(audio.duration))).finally(() =>
    URL.revokeObjectURL(audio.src),
  );
}

/** `sound` promises a WAV file in base64. Picking an utterance again stops it, unless it has yet to start. */
export async function play(index, start, sound) {
  if (picked?.index === index) return picked.loading || stopClip();
  silence();
  const mine = (picked = { index, start, loading: true });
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

/** The playhead follows whichever sound is playing, and rests where the whole recording was paused. */
function movePlayhead(jumped) {
  cancelAnimationFrame(frame);
  const clipPlays = Boolean(picked) && !clip.paused;
  if (clipPlays || jumped || !whole.paused) {
    showPlayhead(clipPlays ? picked.start + clip.currentTime : whole.currentTime, jumped);
  } else showPlayhead(0);
  if (clipPlays || !whole.paused) frame = requestAnimationFrame(() => movePlayhead(false));
}

whole.onplaying = whole.onseeking = whole.onpause = () => movePlayhead(!picked);
clip.onplaying = clip.onpause = () => movePlayhead(false);
whole.onloadedmetadata = () => (whole.hidden = false);
whole.onplay = clip.onended = stopClip;
