// Only the row on the screen can be changed, and only once it has been heard in this tab.
import { Player } from "./player.js";

const REST = 600; // milliseconds after an answer in which another is taken for a double click
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const heard = new Set();
let view, item, player;
let changes = Promise.resolve();
let waiting = 0; // changes that are under way
let stepsBack = 0;
let resting, loading;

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
async function ask(method, route) {
  const response = await fetch(route, { method }).catch(() => null);
  if (response?.ok) return response;
  throw new Error(response?.status === 409 ? await response.text() : "stopped");
}

// Changes of view take turns, and each works out its route when its turn comes.
function change(method, route, back = false) {
  waiting++;
  enable();
  changes = changes.then(async () => {
    say("alert");
    try {
      show(await (await ask(method, route())).json());
      stepsBack = back ? stepsBack + 1 : 0;
    } catch ({ message }) {
      if (message === "stale") await ask("GET", `row/${item.index}`).then((r) => r.json()).then(show, () => {});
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
    await own.decode(await (await ask("GET", `audio/${item.index}`)).arrayBuffer());
    if (own === player) own.show();
  } catch ({ message }) {
    if (own === player) say("alert", message === "stopped" ? message : "audio");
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
  for (const button of all("[data-answer]")) button.disabled = !(open && loaded && heard.has(item.index));
  say("hint", item && hint());
}

function hint() {
  if (item.other) return "other";
  if (loading) return "loading";
  return !heard.has(item.index) ? "listen" : item.answer && "answered";
}

async function reveal() {
  const own = item;
  try {
    const hidden = await (await ask("POST", `reveal/${own.index}`)).json();
    if (own !== item) return;
    for (const cell of all("#draft dd")) cell.textContent = hidden[cell.id] ?? "";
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
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === $("row")) return;
  const button = all("[data-keys]").find(({ dataset }) => dataset.keys.split(",").includes(event.key.toLowerCase()));
  if (!button) return;
  event.preventDefault();
  document.activeElement.blur(); // or Space would also press the button that was clicked last
  if (!event.repeat && button.offsetParent) button.click();
});

setLanguage(localStorage.language ?? (navigator.language.startsWith("ja") ? "ja" : "en"));
go(() => "unanswered");
