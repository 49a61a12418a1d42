// The language switch and the tabs. Every phrase is on the page in both languages, so neither reloads it.
import "./live.js";
import { stopMicrophone } from "./microphone.js";
import { silence } from "./player.js";
import "./recording.js";
import "./typed.js";

const address = new URL(location);
document.documentElement.lang = /^ja\b/.test(address.searchParams.get("lang") ?? navigator.language) ? "ja" : "en";

document.querySelector(".vt-address").textContent = new URL(".", address);
if (address.searchParams.get("view") === "api") { // Gradio's own link to its API
  Object.assign(document.getElementById("api"), { open: true }).scrollIntoView();
}

for (const button of document.querySelectorAll("[data-language]")) {
  button.onclick = () => {
    document.documentElement.lang = button.dataset.language;
    address.searchParams.set("lang", button.dataset.language);
    history.replaceState(null, "", address);
  };
}

const tabs = document.querySelectorAll("[role=tab]");
for (const picked of tabs) {
  picked.onclick = () => {
    if (picked.ariaSelected === "true") return;
    stopMicrophone(); // nothing goes on once its Stop button is out of sight
    silence();
    for (const tab of tabs) {
      tab.ariaSelected = tab === picked;
      document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== picked;
    }
  };
}
