// The Recording tab: choosing or recording a file, sending it, and taking in the answer.
import { Board } from "./board.js";
import { onMicrophone, stopMicrophone } from "./microphone.js";
import { duration, markPlaying, offerWhole, play } from "./player.js";
import { Notice, fetched, refusal, tell } from "./requests.js";
import { draw, mark, reveal } from "./timeline.js";

const { minutes, megabytes, transcriptMegabytes } = document.body.dataset;
const panel = document.getElementById("recording");
const find = (selector) => panel.querySelector(selector);
const suffix = (file) => file.name.match(/\.\w+$/)?.[0].toLowerCase() ?? "";
const board = new Board(panel, (answers) => {
  mark(answers);
  markPlaying();
});
const picker = find("[type=file]");
let shown; // the result on the page: {audio, decisions, sounds}, with a promise for each utterance's sound
let pending; // the upload whose result has yet to come: {request, audio}

/** With no share, the upload is complete and the model is at work. */
function showProgress(share) {
  find(".vt-progress").hidden = false;
  if (share < 1) find("progress").value = share;
  else find("progress").removeAttribute("value");
}

/** The result on the page stays until another takes its place. */
async function analyse(audio, transcript) {
  stopMicrophone("replaced");
  const [mine, earlier] = [new XMLHttpRequest(), pending]; // fetch cannot report an upload's progress
  pending = { request: mine, audio };
  earlier?.request.abort();
  tell(panel);
  const refuse = (notice) => {
    if (pending?.request !== mine) return;
    pending = null;
    find(".vt-progress").hidden = true;
    tell(panel, notice, (notice.message.endsWith("transcript") ? transcript : audio).name);
  };
  if (transcript?.size > transcriptMegabytes * 2 ** 20) return refuse(new Notice("long_transcript"));
  if (audio.size > megabytes * 2 ** 20) {
    return refuse(new Notice(Math.round(await duration(audio)) > 60 * minutes ? "too_long" : "too_large"));
  }

  let arriving; // how to settle each sound's promise; unset until the result has come
  let position = 0;
  const takeResult = ({ html, ...result }) => {
    [pending, arriving] = [null, []];
    const sounds = result.decisions.map(() => new Promise((resolve) => arriving.push(resolve)));
    shown = { audio, decisions: result.decisions, sounds };
    offerWhole(audio);
    find(".vt-name").textContent = audio.name;
    find(".vt-transcript").textContent = transcript?.name ?? "";
    find(".vt-files").hidden = false;
    find(".vt-progress").hidden = true;
    find(".vt-list").replaceChildren();
    draw(html);
    board.show({ ...result, name: audio.name });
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
    if (arriving) for (const settle of arriving) settle(""); // the connection broke, so these cannot be played
    else refuse(refusal(mine.status, mine.responseText));
  };
  mine.upload.onprogress = ({ loaded, total }) => showProgress(loaded / total);
  mine.upload.onload = () => showProgress();
  const form = new FormData();
  form.set("audio", audio, `audio${suffix(audio)}`); // the server has no need of the names
  if (transcript) form.set("transcript", transcript, `transcript${suffix(transcript)}`);
  mine.open("POST", "analyse");
  mine.send(form);
  showProgress(0);
}

/** A recording, a recording with its transcript, or a transcript for the recording on the page. */
function take(files) {
  const transcripts = files.filter((file) => picker.dataset.transcripts.split(",").includes(suffix(file)));
  const recordings = files.filter((file) => !transcripts.includes(file));
  const audio = recordings[0] ?? (pending ?? shown)?.audio;
  if (recordings.length > 1 || transcripts.length > 1) tell(panel, new Notice("one_file"));
  else if (!audio) tell(panel, new Notice("no_recording"), files[0].name);
  else analyse(audio, transcripts[0]);
}

find("#choose").onclick = find("#add-transcript").onclick = () => picker.click();
find("#remove-transcript").onclick = () => analyse(shown.audio);
picker.onchange = () => {
  if (picker.files.length) take([...picker.files]);
  picker.value = ""; // so that the same file can be chosen again
};
find("#example").onclick = ({ currentTarget: { dataset } }) => {
  const files = dataset.files.split(",").map(async (name) => new File([await fetched(name)], name));
  Promise.all(files).then(take, (error) => tell(panel, error));
};

// A file dropped anywhere else would replace the page, and the result with it.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  document.querySelector("[aria-controls=recording]").click();
  take([...files]);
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
  if (stopped.reason === "replaced") return; // by a file that was chosen meanwhile
  analyse(new File([sound], `recording.${sound.type.match(/\/(\w+)/)?.[1] ?? "webm"}`));
  if (full) throw new Notice("full");
});

panel.addEventListener("click", ({ target }) => {
  const index = target.closest("button[data-index]")?.dataset.index;
  if (index === undefined) return;
  reveal(index);
  play(Number(index), shown.decisions[index].start, shown.sounds[index]);
});
