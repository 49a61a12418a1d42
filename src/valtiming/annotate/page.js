const BARS = 180;
const $ = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const context = new AudioContext();
let item, buffer, source, busy;

function setLanguage(language) {
  document.documentElement.lang = localStorage.language = language;
  for (const phrase of all("[data-ja]")) {
    phrase.dataset.en ??= phrase.textContent;
    phrase.textContent = phrase.dataset[language];
  }
}

// The response, or nothing once the page has said what went wrong.
async function ask(method, route) {
  const response = await fetch(route, { method }).catch(() => null);
  if (response?.ok) return response;
  $("cause").textContent = response ? await response.text() : "";
  $("stopped").hidden = Boolean(response);
  $("unsaved").hidden = method === "GET";
  $("alert").hidden = false;
}

// One change at a time, so that a second key press cannot answer an utterance that has not been shown.
async function change(method, route) {
  if (busy) return;
  busy = true;
  $("alert").hidden = true;
  try {
    const response = (await ask(method, route)) ?? (await fetch("state").catch(() => null));
    if (response?.ok) await show(await response.json());
  } finally {
    busy = false;
  }
}

async function show(state) {
  const done = Object.values(state.counts).reduce((sum, count) => sum + count);
  for (const [answer, count] of Object.entries(state.counts)) {
    $(`count-${answer}`).textContent = count;
    $("bar").querySelector(`.${answer}`).style.width = `${(100 * count) / state.total}%`;
  }
  $("annotator").textContent = state.annotator;
  $("table").textContent = state.table;
  $("undo").disabled = !state.can_undo;
  $("item").hidden = !state.item;
  $("finished").hidden = Boolean(state.item);
  stop();
  item = state.item;
  if (item) await present(state.show_drafts);
  $("done").textContent = `${done} / ${state.total}`;
}

async function present(showDrafts) {
  const clock = (seconds) => `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;
  for (const name of ["file", "speaker", "channel", "text"]) $(name).textContent = item[name] ?? "";
  $("time").textContent = `${clock(item.start)}–${clock(item.start + item.seconds)}`;
  $("on-channel").hidden = item.channel === null;
  $("draft").hidden = true;
  $("reveal").hidden = !item.has_draft;
  $("play-alone").hidden = !item.lead;
  if (showDrafts && item.has_draft) await reveal();
  const response = await ask("GET", `audio/${item.index}`);
  buffer = response && (await context.decodeAudioData(await response.arrayBuffer()));
  draw();
  if (navigator.userActivation.hasBeenActive) play(0); // until then, browsers allow no sound
}

function draw() {
  const samples = buffer?.getChannelData(0) ?? new Float32Array();
  const size = samples.length / BARS;
  const peak = (part) => part.reduce((most, x) => Math.max(most, Math.abs(x)), 1e-4);
  const peaks = Array.from({ length: BARS }, (_, bar) => peak(samples.subarray(bar * size, (bar + 1) * size)));
  const heights = peaks.map((height) => 0.6 + (48 * height) / Math.max(peak(peaks), 0.01));
  const bars = heights.map((height, bar) => `M${bar + 0.5},${50 - height}v${2 * height}`);
  const share = item.lead / (item.lead + item.seconds);
  $("wave").querySelector("svg").setAttribute("viewBox", `0 0 ${BARS} 100`);
  $("wave-lead").setAttribute("d", bars.slice(0, Math.round(share * BARS)).join(""));
  $("wave-utterance").setAttribute("d", bars.slice(Math.round(share * BARS)).join(""));
  $("lead").style.width = `${100 * share}%`;
}

function stop() {
  source?.stop();
  for (const animation of $("playhead").getAnimations()) animation.cancel();
}

function play(from) {
  stop();
  if (!buffer) return;
  context.resume();
  source = new AudioBufferSourceNode(context, { buffer });
  source.connect(context.destination);
  source.start(0, from);
  const left = [`${(100 * from) / buffer.duration}%`, "100%"];
  $("playhead").animate({ left, opacity: [1, 1] }, 1000 * (buffer.duration - from));
}

async function reveal() {
  const { index } = item;
  const hidden = await (await ask("POST", `reveal/${index}`))?.json();
  if (!hidden || item?.index !== index) return;
  $("reply").textContent = hidden.reply ?? "–";
  $("draft-label").textContent = hidden.draft_label ?? "–";
  $("draft").hidden = false;
  $("reveal").hidden = true;
}

$("play").onclick = () => play(0);
$("play-alone").onclick = () => play(item.lead);
$("reveal").onclick = reveal;
$("undo").onclick = () => change("POST", "undo");
for (const button of all("[data-answer]")) button.onclick = () => change("POST", `answer/${item.index}/${button.dataset.answer}`);
for (const button of all("nav button")) button.onclick = () => setLanguage(button.lang);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const button = [...all("[data-keys]")].find(({ dataset }) => dataset.keys.split(",").includes(event.key.toLowerCase()));
  if (!button) return;
  event.preventDefault();
  document.activeElement.blur(); // or Space would also press the button that was clicked last
  if (!event.repeat && button.offsetParent) button.click();
});

setLanguage(localStorage.language ?? (navigator.language.startsWith("ja") ? "ja" : "en"));
change("GET", "state");
