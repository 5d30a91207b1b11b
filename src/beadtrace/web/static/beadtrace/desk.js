// What the practice and lesson pages share: the terms, the speech bubble and worked solutions.

export const find = (id) => document.getElementById(id);
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));

const SECONDS_PER_MOVE = 1.7;

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

export function signed(term, first) {
  return term < 0 ? `− ${-term}` : `${first ? "" : "+ "}${term}`;
}

export function showLines(lines, layout = "") {
  find("terms").className = `terms ${layout}`;
  find("terms").replaceChildren(...lines.map((line) => element("li", line)));
}

export function showTerms(terms, linear = false) {
  const layout = linear ? "linear" : terms.length > 7 ? "long" : "";
  showLines(terms.map((term, position) => signed(term, position === 0)), layout);
}

export function markTerm(now) {
  [...find("terms").children].forEach((term, position) => term.classList.toggle("now", position === now));
}

/** With no heading, the bubble goes away. */
export function say(heading, lines = [], mood = "") {
  find("bubble").className = `bubble ${mood}`;
  find("bubble").hidden = !heading;
  const paragraphs = lines.filter(Boolean).map((line) => element("p", line));
  find("speech").replaceChildren(element("strong", heading), ...paragraphs);
  if (heading) find("bubble").scrollIntoView({ block: "nearest" });
}

/** Work a problem on the beads. */
export async function demonstrate(abacus, frames) {
  abacus.clear();
  abacus.locked = true;
  for (const frame of frames) {
    markTerm(frame.term);
    say(frame.formula, [frame.text]);
    await pause(SECONDS_PER_MOVE / 3);
    abacus.show(frame.value);
    await pause((SECONDS_PER_MOVE * 2) / 3);
  }
  markTerm(-1);
  abacus.clear();
}
