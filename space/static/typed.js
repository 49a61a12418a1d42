// The Text tab, which the page has for a model that reads words.
import { Board, showingNewest } from "./board.js";
import { post, tell } from "./requests.js";

const panel = document.getElementById("typed");
if (panel) {
  const [form, box] = [panel.querySelector("form"), document.getElementById("sentence")];
  const board = new Board(panel, showingNewest(panel));
  const result = { decisions: [], texts: [] };

  async function score(text) {
    tell(panel);
    result.decisions.push(await post("sentence", JSON.stringify({ text })));
    result.texts.push(text);
    board.show(result);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    box.select(); // ready to be typed over, or edited and scored again
    score(box.value).catch((error) => tell(panel, error));
  };
  for (const sample of panel.querySelectorAll(".vt-samples button")) {
    sample.onclick = () => score((box.value = sample.innerText)).catch((error) => tell(panel, error));
  }
}
