// Show a dispatch in the source and in the code together.
for (const link of document.querySelectorAll("a[data-dispatch]")) {
  const ids = [`line-${link.dataset.line}`, `dispatch-${link.dataset.dispatch}`];
  const lines = ids.map((id) => document.getElementById(id)).filter(Boolean);
  const show = () => {
    for (const line of document.querySelectorAll(".chosen")) line.classList.remove("chosen");
    for (const line of lines) {
      line.classList.add("chosen");
      line.parentNode.scrollTop = line.offsetTop - 3 * line.offsetHeight;
    }
  };
  for (const element of [link, ...lines]) element.addEventListener("click", show);
}
