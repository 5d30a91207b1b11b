const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const specs = embedded("specs");
const undrawn = new Set();

function toRows(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, row) =>
    Object.fromEntries(names.map((name) => [name, columns[name][row]])));
}

async function draw(chart) {
  if (!undrawn.delete(chart)) return;
  const { spec, columns, ceiling } = chart.dataset;
  const description = chart.ariaLabel;
  const copy = structuredClone(specs[spec]);
  copy.data.find(({ name }) => name === "rows").values = toRows(columns ? JSON.parse(columns) : embedded("points"));
  if (ceiling) copy.signals.find(({ name }) => name === "ceiling").value = Number(ceiling);
  // With `ast`, Vega interprets its expressions, so the page's policy need not allow eval.
  const { view } = await vegaEmbed(chart, copy, { actions: false, renderer: "svg", ast: true });
  chart.querySelector("svg").ariaHidden = true;
  chart.role = "img"; // Vega replaces the role and the description.
  chart.ariaLabel = description;
  view.addEventListener("click", (event, item) => {
    if (item?.datum?.anchor) location.hash = item.datum.anchor;
  });
}

// A portfolio has thousands of charts, so each is drawn when it nears the screen or the printer.
const watcher = new IntersectionObserver(
  (changes) => changes.filter((change) => change.isIntersecting).forEach(({ target }) => draw(target)),
  { rootMargin: "600px" },
);
function watchCharts(part) {
  for (const chart of part.querySelectorAll(".chart")) {
    undrawn.add(chart);
    watcher.observe(chart);
  }
}

function unpackChosenBrief() {
  const packed = document.getElementById(location.hash.slice(1))?.querySelector(":scope > noscript");
  if (!packed) return;
  const brief = packed.parentElement;
  brief.innerHTML = packed.textContent; // The template's own markup, in which names are escaped.
  watchCharts(brief);
}

watchCharts(document);
unpackChosenBrief();
addEventListener("hashchange", unpackChosenBrief);
addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll(".brief:target details, .brief:only-of-type details")) folded.open = true;
  for (const chart of undrawn) if (chart.checkVisibility()) draw(chart);
});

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
        return { row, value: cell.dataset.value, name: cell.firstChild?.textContent };
      });
      // What was not measured goes last in either order.
      keyed.sort((a, b) => (a.value === "") - (b.value === "")
        || sign * (a.value === undefined ? byName(a.name, b.name) : a.value - b.value));
      body.replaceChildren(...keyed.map(({ row }) => row));
    });
  }
}

function makeSearchable(table, box, status) {
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) {
      const text = `${row.cells[1].textContent} ${row.dataset.keywords}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    status.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} workspaces`;
  });
}

const table = document.querySelector("#workspaces table");
if (table) {
  makeSortable(table);
  makeSearchable(table, document.getElementById("search"), document.getElementById("matches"));
}
