// Keeping the overview, the timeline and the rows on the same place in a recording.
const panel = document.getElementById("recording");
const find = (selector) => panel.querySelector(selector);
const resizing = new ResizeObserver(follow);

/** The overview appears when the timeline does not fit, and frames the part that is in view. */
function follow() {
  const scroll = find(".vt-scroll");
  if (!scroll) return;
  const width = find(".vt-wave").offsetWidth;
  const unseen = scroll.scrollWidth - scroll.clientWidth;
  find(".vt-overview").hidden = unseen < 1;
  Object.assign(find(".vt-window").style, {
    left: `${(100 * scroll.scrollLeft) / width}%`,
    width: `${100 * (1 - unseen / width)}%`,
  });
}

function centre(share) {
  const [scroll, wave] = [find(".vt-scroll"), find(".vt-wave")];
  scroll.scrollLeft = share * wave.offsetWidth - (scroll.clientWidth - find(".vt-speaker").offsetWidth) / 2;
}

/** Bring an utterance into view in the timeline and in the list. */
export function reveal(index) {
  const utterance = find(`.vt-utterance[data-index="${index}"]`);
  centre((utterance.offsetLeft + utterance.offsetWidth / 2) / utterance.parentElement.offsetWidth);
  find(`.vt-row[data-index="${index}"]`)?.scrollIntoView({ block: "nearest" });
}

/** Put the playhead at a time, or at 0 hide it. The timeline follows it, unless the visitor has scrolled away. */
export function showPlayhead(seconds, jumped) {
  const [scroll, wave, line] = [".vt-scroll", ".vt-wave", ".vt-timeline > .vt-playhead"].map(find);
  if (!scroll) return;
  const share = Math.min(seconds / find(".vt-timeline").style.getPropertyValue("--seconds"), 1);
  const inView = () => {
    const x = line.offsetLeft - scroll.scrollLeft;
    return wave.offsetLeft <= x && x < scroll.clientWidth;
  };
  const followed = jumped || inView();
  for (const head of panel.querySelectorAll(".vt-playhead")) {
    head.hidden = !seconds;
    head.style.setProperty("--share", share);
  }
  if (seconds && followed && !inView()) centre(share);
}

export function draw(html) {
  find(".vt-drawing").innerHTML = html;
  const strip = find(".vt-strip");
  strip.onclick = ({ clientX }) => centre((clientX - strip.getBoundingClientRect().left) / strip.offsetWidth);
  find(".vt-scroll").onscroll = follow;
  resizing.disconnect();
  resizing.observe(find(".vt-scroll"));
}

/** Show each utterance's answer in the overview and the timeline. */
export function mark(answers) {
  for (const element of panel.querySelectorAll(".vt-drawing [data-index]")) {
    const { validate, figure } = answers[element.dataset.index];
    element.classList.toggle("vt-validate", validate);
    element.querySelector("b")?.replaceChildren(figure);
  }
}
