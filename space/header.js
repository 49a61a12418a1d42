// The switch reloads the page, since Gradio leaves some of its text in the language that it started in.
element.addEventListener("click", ({ target }) => {
  if (!target.dataset.language) return;
  const address = new URL(location);
  address.searchParams.set("lang", target.dataset.language);
  location.assign(address);
});
