// Sorting and searching, for the report and the workbench alike.

function makeSortable(table) {
  const body = table.tBodies[0];
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  for (const button of table.tHead.querySelectorAll("button")) {
    const heading = button.parentElement;
    button.addEventListener("click", () => {
      const order = { ascending: "descending", descending: "ascending" }[heading.ariaSort] ?? button.dataset.first;
      table.tHead.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
      heading.ariaSort = order;
      const sign = order === "ascending" ? 1 : -1;
      const keyed = [...body.rows].map((row) => {
        const cell = row.cells[heading.cellIndex];
        return { row, value: cell.dataset.value, name: cell.textContent.trim() };
      });
      // What was not measured goes last in either order.
      keyed.sort((a, b) => (a.value === "") - (b.value === "")
        || sign * (a.value === undefined ? byName(a.name, b.name) : a.value - b.value));
      body.replaceChildren(...keyed.map(({ row }) => row));
    });
  }
}

// Lower-case words without accents, each after a space, so that a match begins at a word's start.
function folded(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return ` ${plain.replace(/[\s\p{P}]+/gu, " ").trim()}`;
}

// The closest reading that finds anything: the whole phrase, all its words, then parts of words.
function matching(items, query) {
  const terms = (query.match(/"[^"]+"|[^\s"]+/g) ?? []).map(folded);
  for (const wanted of [[folded(query)], terms, terms.map((term) => term.slice(1))]) {
    const found = items.filter(({ fields }) => wanted.every((term) => fields.some((field) => field.includes(term))));
    if (found.length) return found;
  }
  return [];
}

function makeSearchable(part) {
  const box = part.querySelector("input[type=search]");
  const items = [...part.querySelectorAll("[data-keywords]")].map((element) => (
    { element, fields: element.dataset.keywords.split("\n").map(folded) }));
  function filter() {
    const query = box.value.trim();
    const found = new Set(matching(items, query));
    for (const item of items) item.element.hidden = !found.has(item);
    part.querySelector("[role=status]").textContent = query
      && `${found.size} of ${items.length} ${part.dataset.searches} match “${query}”`;
  }
  box.addEventListener("input", filter);
  // Back and Reload put the text back in the box, after the page has been shown.
  addEventListener("pageshow", () => setTimeout(filter));
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("[data-searches]").forEach(makeSearchable);
