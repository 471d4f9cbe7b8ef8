// Sort a table by a click on a heading, and filter its rows by the search box if there is one.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const descending = heading.ariaSort === "ascending";
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    const order = (...rows) => {
      const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
      return heading.classList.contains("number")
        ? (a.dataset.value ?? -1) - (b.dataset.value ?? -1)
        : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    };
    body.append(...[...body.rows].sort((a, b) => (descending ? order(b, a) : order(a, b))));
  });
}

document.getElementById("filter")?.addEventListener("input", ({ target }) => {
  for (const row of document.querySelectorAll("tbody tr")) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ");
    row.hidden = !text.toLowerCase().includes(target.value.toLowerCase());
  }
});
