// The Recording tab: choosing or recording a file, sending it, and taking in the answer.
import { Board } from "./board.js";
import { onMicrophone, stopMicrophone } from "./microphone.js";
import { markPlaying, offerWhole, play } from "./player.js";
import { Notice, fetched, refusal, tell } from "./requests.js";
import { draw, mark, reveal } from "./timeline.js";

const { minutes, megabytes } = document.body.dataset;
const panel = document.getElementById("recording");
const find = (selector) => panel.querySelector(selector);
const board = new Board(panel, (answers) => {
  mark(answers);
  markPlaying();
});
let request;
let sounds = []; // a promise for each utterance

/** With no share, the upload is complete and the model is at work. */
function showProgress(share) {
  find(".vt-progress").hidden = false;
  if (share < 1) find("progress").value = share;
  else find("progress").removeAttribute("value");
}

function analyse(file) {
  request?.abort();
  tell(panel);
  board.show(null);
  offerWhole(file);
  find(".vt-name").textContent = file.name;
  find(".vt-progress").hidden = true;
  if (file.size > megabytes * 2 ** 20) return tell(panel, new Notice("too_large"));

  const mine = (request = new XMLHttpRequest()); // fetch cannot report an upload's progress
  let arriving; // how to settle each sound's promise; unset until the result has come
  let position = 0;
  const takeResult = ({ html, ...result }) => {
    arriving = [];
    sounds = result.decisions.map(() => new Promise((resolve) => arriving.push(resolve)));
    find(".vt-progress").hidden = true;
    draw(html);
    board.show({ ...result, name: file.name });
    find(".vt-took").scrollIntoView({ block: "nearest" }); // on a phone, the result starts below the screen
  };
  mine.onprogress = mine.onload = () => {
    const text = mine.status === 200 ? mine.responseText : "";
    for (let end; (end = text.indexOf("\n", position)) >= 0; position = end + 1) {
      if (arriving) arriving.shift()(text.slice(position, end));
      else takeResult(JSON.parse(text.slice(position, end)));
    }
  };
  mine.onloadend = () => {
    find(".vt-progress").hidden = true;
    if (arriving) for (const settle of arriving) settle(""); // the connection broke, so these cannot be played
    else tell(panel, refusal(mine.status, mine.responseText));
  };
  mine.upload.onprogress = ({ loaded, total }) => showProgress(loaded / total);
  mine.upload.onload = () => showProgress();
  mine.open("POST", `analyse?${new URLSearchParams({ suffix: file.name.match(/\.\w+$/)?.[0] ?? "" })}`);
  mine.send(file);
  showProgress(0);
}

find("#choose").onclick = () => find("[type=file]").click();
find("[type=file]").onchange = ({ target }) => {
  if (target.files.length) analyse(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
find("#example").onclick = ({ currentTarget: { dataset } }) =>
  fetched("example").then((blob) => analyse(new File([blob], dataset.name)), (error) => tell(panel, error));

// A file dropped anywhere else would replace the page, and the result with it.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  document.querySelector("[aria-controls=recording]").click();
  if (files.length > 1) tell(panel, new Notice("one_file"));
  else analyse(files[0]);
};

onMicrophone(find("#record"), async (microphone, stopped) => {
  const recorder = new MediaRecorder(microphone);
  const recorded = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  let full = false;
  const limit = setTimeout(() => {
    full = true;
    stopMicrophone();
  }, 60_000 * minutes - 1000); // a timer may be late
  stopped.addEventListener("abort", () => recorder.stop());
  recorder.start();
  const sound = await recorded;
  clearTimeout(limit);
  analyse(new File([sound], `recording.${sound.type.match(/\/(\w+)/)?.[1] ?? "webm"}`));
  if (full) throw new Notice("full");
});

panel.addEventListener("click", ({ target }) => {
  const index = target.closest("button[data-index]")?.dataset.index;
  if (index === undefined) return;
  reveal(index);
  play(Number(index), sounds[index]);
});
