const wholeTitle = document.title;

function showChosenBrief() {
  const chosen = document.getElementById(location.hash.slice(1));
  const packed = chosen?.querySelector(":scope > noscript");
  if (packed) chosen.innerHTML = packed.textContent; // The template's own markup, in which names are escaped.
  document.title = chosen?.dataset.title ?? wholeTitle;
}
showChosenBrief();
addEventListener("hashchange", showChosenBrief);

// Served on its own, as by the practice app, the report has no folder of briefs beside it.
document.body.classList.toggle("without-folder", !location.pathname.endsWith(".html"));

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details.prints-open:not([open])")];
  for (const details of unfolded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
});
