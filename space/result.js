// Playing and saving. The browser keeps its own copy of the recording, since the server's is soon deleted.
let bytes, decoded, context, playing;

addEventListener("vt-audio", ({ detail: url }) => {
  playing?.source.stop();
  bytes = url && fetch(url).then((response) => response.arrayBuffer());
  decoded = null;
  bytes?.then((data) => {
    const player = document.querySelector("#source audio");
    if (player?.src === url && player.paused) player.src = URL.createObjectURL(new Blob([data]));
  });
});

addEventListener("vt-save", ({ detail: file }) => {
  const href = URL.createObjectURL(new Blob([file.text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

element.addEventListener("click", async (event) => {
  const picked = event.target.closest("[data-start]");
  if (!picked) return;
  const { start, end, channel } = picked.dataset;
  context ??= new AudioContext();
  decoded ??= bytes.then((data) => context.decodeAudioData(data));
  const buffer = await decoded.catch(() => null);
  element.querySelector("#vt-unplayable").hidden = Boolean(buffer);
  const twins = [...element.querySelectorAll(`[data-start="${start}"]`)].filter((twin) => twin.dataset.channel === channel);
  const again = playing?.twins.includes(picked);
  playing?.source.stop();
  if (again || !buffer) return;

  const source = new AudioBufferSourceNode(context, { buffer });
  if (channel === undefined) source.connect(context.destination);
  else source.connect(context.createChannelSplitter(buffer.numberOfChannels)).connect(context.destination, +channel);
  for (const twin of twins) twin.classList.add("vt-playing");
  source.onended = () => {
    for (const twin of twins) twin.classList.remove("vt-playing");
    if (playing?.source === source) playing = null;
  };
  playing = { source, twins };
  source.start(0, +start, end - start);
});
