// A tab's decisions, its threshold and its download. The server applies the rule, so that it is written once.
import { Notice, post, tell } from "./requests.js";

/** A browser drops a comma that its language does not use, so 0,1 arrives as 01. */
const isThreshold = ({ value, valueAsNumber }) => valueAsNumber >= 0 && valueAsNumber <= 1 && !/^0\d/.test(value);

export class Board {
  #result = null; // as `Result` in routes.py, less the tab and the threshold
  #shown; // the threshold that the rows stand under: {value, text}
  #wanted;
  #settled; // the last one that was not still being typed
  #stale = false;
  #asking = false;

  /** `drawn` is given each utterance's answer whenever the rows are replaced. `patience` is as in `fetched`. */
  constructor(panel, drawn, patience) {
    Object.assign(this, { panel, drawn, patience, find: (selector) => panel.querySelector(selector) });
    const [box, slider] = [this.find("[type=number]"), this.find("[type=range]")];
    const stored = { value: Number(box.dataset.stored), text: box.value };
    const read = (input) => ({ value: input.valueAsNumber, text: input.value });
    const choose = (wanted, typist) => {
      tell(panel);
      this.#want(wanted, typist);
      this.#refresh();
    };
    this.#shown = this.#wanted = this.#settled = stored;
    slider.oninput = () => choose(read(slider));
    box.oninput = () => choose(isThreshold(box) ? read(box) : this.#settled, box);
    box.onblur = box.onchange = () => {
      const refused = !isThreshold(box);
      this.#want(this.#wanted);
      if (refused) tell(panel, new Notice("threshold"));
    };
    this.find(".vt-reset").onclick = () => choose(stored);
    this.find(".vt-download")?.addEventListener("click", () => this.#download().catch((error) => tell(panel, error)));
  }

  /** Take a new result, or one that has grown. */
  show(result) {
    this.#result = result;
    this.find(".vt-download")?.removeAttribute("disabled");
    this.find(".vt-note").hidden = true;
    this.find(".vt-result").hidden = false;
    this.#refresh();
  }

  /** The controls follow, except `typist`, in which the threshold is still being typed. */
  #want(threshold, typist) {
    this.#wanted = threshold;
    if (!typist) this.#settled = threshold;
    for (const input of this.panel.querySelectorAll(".vt-controls input")) {
      if (input !== typist && input.value !== threshold.text) input.value = threshold.text;
    }
  }

  #body(threshold) {
    return JSON.stringify({ ...this.#result, tab: this.panel.id, threshold: threshold.value });
  }

  /** One request is in flight at a time. If it fails, the controls go back to what the rows show. */
  async #refresh() {
    this.#stale = true;
    if (this.#asking) return;
    this.#asking = true;
    try {
      while (this.#stale) {
        this.#stale = false;
        const [result, threshold] = [this.#result, this.#wanted];
        const answers = result && (await post("answers", this.#body(threshold), { patience: this.patience }));
        if (result !== this.#result) continue;
        this.#shown = threshold;
        if (!answers) continue;
        this.find(".vt-summary").innerHTML = answers.summary;
        this.find(".vt-list").innerHTML = answers.rows;
        this.drawn(answers.marks);
      }
    } catch (error) {
      this.#want(this.#shown);
      tell(this.panel, error);
    } finally {
      this.#asking = false;
    }
  }

  async #download() {
    tell(this.panel);
    const file = await post(`download?format=${this.find("select").value}`, this.#body(this.#wanted));
    const href = URL.createObjectURL(new Blob([file.text], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

/** For a tab whose newest row is first: brings each new one into view, unless the threshold is being moved. */
export function showingNewest(panel) {
  let count = 0;
  return ({ length }) => {
    const fresh = length > count && !panel.querySelector(".vt-controls:active");
    if (fresh) panel.querySelector(".vt-row").scrollIntoView({ block: "nearest" });
    count = length;
  };
}
