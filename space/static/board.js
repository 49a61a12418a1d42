// A tab's decisions, its threshold and its download. The server applies the rule, so that it is written once.
import { Notice, post, tell } from "./requests.js";

export class Board {
  #result = null; // {name, seconds, decisions, lanes}
  #shown; // the threshold that the rows stand under: {value, text}
  #wanted;
  #stale = false;
  #asking = false;

  /** `drawn` is given each utterance's answer whenever the rows are replaced. */
  constructor(panel, drawn = () => {}) {
    Object.assign(this, { panel, drawn, find: (selector) => panel.querySelector(selector) });
    const box = this.find("[type=number]");
    const stored = { value: Number(box.dataset.stored), text: box.value };
    const choose = (wanted) => {
      tell(panel);
      this.#want(wanted);
      this.#refresh();
    };
    const typed = ({ target }) => choose({ value: target.valueAsNumber, text: target.value });
    this.#shown = this.#wanted = stored;
    this.find("[type=range]").oninput = typed;
    box.oninput = (event) => box.validity.valid && typed(event);
    box.onblur = box.onchange = () => {
      if (box.validity.valid) return;
      this.#want(this.#wanted);
      tell(panel, new Notice("threshold"));
    };
    this.find(".vt-reset").onclick = () => choose(stored);
    this.find(".vt-download").onclick = () => this.#download().catch((error) => tell(panel, error));
  }

  /** Take a new result, or with none, go back to the empty page. */
  show(result) {
    this.#result = result;
    this.find(".vt-download").disabled = !result;
    this.find(".vt-note").hidden = Boolean(result);
    this.find(".vt-result").hidden = !result;
    if (!result) for (const part of this.find(".vt-result").children) part.replaceChildren();
    this.#refresh();
  }

  #want(threshold) {
    this.#wanted = threshold;
    for (const input of this.panel.querySelectorAll(".vt-controls input")) {
      if (input.valueAsNumber !== Number(threshold.text)) input.value = threshold.text; // leaves a typist's caret alone
    }
  }

  #body(threshold) {
    return JSON.stringify({ ...this.#result, threshold: threshold.value });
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
        const answers = result && (await post("answers", this.#body(threshold)));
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
