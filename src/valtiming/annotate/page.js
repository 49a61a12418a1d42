// Only the row on the screen can be changed, and only once it has been heard in this tab.
import { Player } from "./player.js";

const REST = 600; // milliseconds after an answer in which another is taken for a double click
const PATIENCE = 3000; // milliseconds after which the page says that it is waiting for the server
const JAPANESE = { validate: "バリデーションする", "non-validate": "しない", skip: "スキップ", rule: "下書き" };
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const heard = new Set();
const overdue = new Set(); // the requests that have taken longer than PATIENCE
let view, item, player;
let changes = Promise.resolve();
let waiting = 0; // changes that are under way
let stepsBack = 0;
let resting, loading, unplayable;

function setLanguage(language) {
  document.documentElement.lang = localStorage.language = language;
  for (const phrase of all("[data-ja]")) {
    phrase.dataset.en ??= phrase.textContent;
    phrase.textContent = phrase.dataset[language];
  }
}

function say(place, message) {
  for (const phrase of all(`#${place} [data-say]`)) phrase.classList.toggle("said", phrase.dataset.say === message);
}

// A failure's message is the name of its sentence in the page.
async function ask(method, route, form = "json") {
  const timer = setTimeout(() => {
    overdue.add(timer);
    say("stall", "stalled");
  }, PATIENCE);
  let failure = "stopped";
  try {
    const response = await fetch(route, { method });
    if (response.ok) return await response[form]();
    if (response.status === 409) failure = await response.text();
  } catch {
    // the connection broke
  } finally {
    clearTimeout(timer);
    overdue.delete(timer);
    if (!overdue.size) say("stall");
  }
  throw new Error(failure);
}

// Changes of view take turns, and each works out its route when its turn comes.
function change(method, route, back = false) {
  waiting++;
  enable();
  changes = changes.then(async () => {
    say("alert");
    try {
      show(await ask(method, route()));
      stepsBack = back ? stepsBack + 1 : 0;
    } catch ({ message }) {
      if (message === "stale") await ask("GET", `row/${item.index}`).then(show, () => {});
      say("alert", message);
    }
    waiting--;
    enable();
  });
}

const go = (route, back) => change("GET", route, back);
const goToRow = (row) => go(() => `row/${Math.min(Math.max(row(), 0), view.total - 1)}`);
const goOnTo = (kind) => go(() => (item ? `${kind}/${item.index}` : kind));

function answer(choice) {
  const { index, version } = item;
  resting = true;
  setTimeout(() => {
    resting = false;
    enable();
  }, REST);
  change("POST", () => `answer/${index}/${version}/${choice}`);
}

function onHeard() {
  heard.add(item.index);
  enable();
}

function show(next) {
  player?.stop();
  view = next;
  item = view.item;
  player = item && new Player(item, onHeard);
  showProgress();
  $("item").hidden = !item;
  $("finished").hidden = Boolean(item);
  $("commands").textContent = view.commands.join("\n");
  $("draft").hidden = true;
  $("row").value = item ? item.index + 1 : "";
  if (!item) return;
  const clock = (seconds) => `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;
  for (const name of ["file", "speaker", "channel", "text", "other"]) $(name).textContent = item[name] ?? "";
  $("time").textContent = `${clock(item.start)}–${clock(item.start + item.seconds)}`;
  $("on-channel").hidden = item.channel === null;
  for (const button of all("[data-answer]")) button.setAttribute("aria-pressed", button.dataset.answer === item.answer);
  if (view.show_drafts && item.has_draft) reveal();
  load();
}

function showProgress() {
  const done = Object.values(view.counts).reduce((sum, count) => sum + count);
  for (const [answer, count] of Object.entries(view.counts)) {
    $(`count-${answer}`).textContent = count;
    $("bar").querySelector(`.${answer}`).style.width = `${(100 * count) / view.total}%`;
  }
  $("done").textContent = `${done} / ${view.total}`;
  $("annotator").textContent = view.annotator;
  $("table").textContent = view.table;
  $("row").max = view.total;
  const middle = Math.min(Math.max(item?.index ?? view.total, 1), view.total - 2);
  $("strip").replaceChildren(
    ...view.nearby.map(([index, answer]) => {
      const button = document.createElement("button");
      button.textContent = index + 1;
      button.className = `${answer ?? ""} ${Math.abs(index - middle) > 1 ? "far" : ""}`;
      button.setAttribute("aria-current", index === item?.index);
      button.onclick = ({ detail }) => detail > 1 || goToRow(() => index);
      return button;
    }),
  );
}

// Each row has its own player, so audio that arrives late is never played under another row's text.
async function load() {
  const own = player;
  loading = own;
  say("alert");
  enable();
  try {
    await own.decode(await ask("GET", `audio/${item.index}`, "arrayBuffer"));
    if (own === player) own.show();
  } catch ({ message }) {
    if (own === player) say("alert", message === "stopped" ? message : "audio");
    if (own === player && message !== "stopped") unplayable = own;
  }
  if (own === loading) loading = null;
  enable();
}

function enable() {
  if (!view) return;
  const [open, loaded] = [item && !item.other && !waiting && !resting, Boolean(player?.buffer)];
  const allowed = {
    play: item && !loading,
    "play-alone": loaded && item.lead,
    reveal: item?.has_draft && $("draft").hidden,
    previous: item?.index !== 0,
    next: item && item.index < view.total - 1,
    back: stepsBack < view.own,
    unanswered: item,
    skipped: view.counts.skip,
    clear: open && item.answer,
  };
  for (const [id, on] of Object.entries(allowed)) $(id).disabled = !on;
  for (const button of all("[data-answer]")) {
    const excused = button.dataset.answer === "skip" && unplayable === player && !loaded;
    button.disabled = !(open && (excused || (loaded && heard.has(item.index))));
  }
  say("hint", item && hint());
}

function hint() {
  if (item.other) return "other";
  if (loading) return "loading";
  return !heard.has(item.index) ? "listen" : item.answer && "answered";
}

// "Aiko: validate; Ben: skip" in pieces, of which the labels change with the page's language.
function translatable(text) {
  return text.split(/(: |; )/).filter(Boolean).map((piece) => {
    const span = document.createElement("span");
    span.textContent = piece;
    if (Object.hasOwn(JAPANESE, piece)) span.dataset.ja = JAPANESE[piece];
    return span;
  });
}

async function reveal() {
  const own = item;
  try {
    const hidden = await ask("POST", `reveal/${own.index}`);
    if (own !== item) return;
    $("reply").textContent = hidden.reply ?? "";
    for (const name of ["draft_label", "opinions"]) $(name).replaceChildren(...translatable(hidden[name] ?? ""));
    setLanguage(document.documentElement.lang);
    $("draft").hidden = false;
    enable();
  } catch ({ message }) {
    say("alert", message);
  }
}

$("play").onclick = () => (player.buffer ? player.play(0) : load());
$("play-alone").onclick = () => player.play(item.lead);
$("reveal").onclick = reveal;
$("previous").onclick = () => goToRow(() => (item?.index ?? view.total) - 1);
$("next").onclick = () => goToRow(() => (item?.index ?? view.total) + 1);
$("back").onclick = () => go(() => `earlier/${Math.min(stepsBack, view.total - 1)}`, true);
$("unanswered").onclick = () => goOnTo("unanswered");
$("skipped").onclick = () => goOnTo("skipped");
$("clear").onclick = () => answer("clear");
$("row").onchange = ({ target }) => {
  const row = Math.round(target.valueAsNumber);
  if (Number.isFinite(row)) goToRow(() => row - 1);
  target.blur();
};
for (const button of all("[data-answer]")) button.onclick = () => answer(button.dataset.answer);
for (const button of all("#languages button")) button.onclick = () => setLanguage(button.lang);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === $("row")) {
    if (!/^(\D|Enter|Escape)$/.test(event.key)) return; // the box keeps digits, and the keys that edit them
    if (event.key === "Escape" || !$("row").value) $("row").value = item ? item.index + 1 : "";
    $("row").blur();
  }
  const button = all("[data-keys]").find(({ dataset }) => dataset.keys.split(",").includes(event.key.toLowerCase()));
  if (!button) return;
  event.preventDefault();
  document.activeElement.blur(); // or Space would also press the button that was clicked last
  if (!event.repeat && button.offsetParent) button.click();
});

setLanguage(localStorage.language ?? (navigator.language.startsWith("ja") ? "ja" : "en"));
go(() => "unanswered");
