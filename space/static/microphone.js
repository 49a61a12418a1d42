// The microphone, which is open only while a button that stops it is in view.
import { silence } from "./player.js";
import { Notice, tell } from "./requests.js";

// The browser's clean-up would flatten the loudness and breath that the model listens to.
const UNTOUCHED = { autoGainControl: false, noiseSuppression: false, echoCancellation: false };
let current;

/** `reason` becomes that of the signal `stopped`. */
export const stopMicrophone = (reason) => current?.abort(reason);

/** Pressing `button` calls `use(microphone, stopped)`, where `stopped` is a signal that pressing it again raises. */
export function onMicrophone(button, use) {
  const panel = button.closest("[role=tabpanel]");
  button.onclick = async () => {
    if (button.ariaPressed === "true") return stopMicrophone();
    const session = (current = new AbortController());
    let microphone;
    const close = () => microphone?.getTracks().forEach((track) => track.stop());
    session.signal.addEventListener("abort", () => {
      close();
      Object.assign(button, { ariaPressed: "false", disabled: true });
    });
    button.ariaPressed = "true";
    tell(panel);
    silence();
    try {
      microphone = await navigator.mediaDevices.getUserMedia({ audio: UNTOUCHED });
      microphone.getTracks()[0].onended = () => session.abort(); // it was unplugged
      if (!session.signal.aborted) await use(microphone, session.signal);
    } catch (error) {
      tell(panel, microphone ? error : new Notice("microphone"));
    } finally {
      close();
      Object.assign(button, { ariaPressed: "false", disabled: false });
    }
  };
}
