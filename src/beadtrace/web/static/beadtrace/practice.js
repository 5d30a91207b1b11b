// The practice page: show a problem, take the answer, show the verdict, go on.

import { Abacus } from "./abacus.js";
import { Outbox, post } from "./courier.js";
import { demonstrate, find, say, showLines, showTerms } from "./desk.js";
import { countDown, dictate, flash } from "./drills.js";

const HELP = ["Hint", "Break it down", "Show me", "Show me again"];
const CHEERS = ["Yes!", "Well done!", "That's it!", "Spot on!", "Brilliant!"];
const MOST_MOVES = 1000;
const PIXELS_PER_ROD = 85; // With its digit of the terms beside it.

const form = find("work");
const abacus = new Abacus(find("abacus"), find("reading"));
const outbox = new Outbox(form.dataset.answer, form.dataset.outbox);
let step, upcoming, state, shownAt, breakOffered, delivery;

// States: ready (a drill waits to begin), busy, answering, judged.
function enter(next) {
  state = next;
  find("check").textContent = { ready: "Go", judged: "Next" }[state] ?? "Check";
  find("check").disabled = state === "busy";
  for (const id of ["help", "unknown", "clear", "keypad"]) if (find(id)) find(id).disabled = state !== "answering";
}

function showBeads(shown) {
  find("beads").hidden = !shown;
  find("keypad").hidden = shown;
}

/** A bead for each problem, which slides along the rod when it is done. */
function showProgress(done) {
  const rod = find("progress");
  while (rod.children.length < step.length) rod.append(document.createElement("span"));
  [...rod.children].forEach((bead, number) => bead.classList.toggle("done", number < done));
  Object.assign(rod, { ariaValueMax: step.length, ariaValueNow: done });
  rod.style.setProperty("--beads", step.length);
}

function show(next) {
  step = next;
  if (step.summary) return location.replace(step.summary);
  showProgress(step.number);
  find("count").textContent = `${step.number + 1} of ${step.length}`;
  find("prompt").textContent = step.prompt;
  find("desk").classList.toggle("stacked", step.linear || (step.beads && step.rods > 4 && innerWidth < step.rods * PIXELS_PER_ROD));
  find("clear").hidden = !step.beads;
  find("typed").value = "";
  if (find("help")) find("help").textContent = HELP[step.helped];
  abacus.build(step.rods);
  showBeads(step.beads);
  say("");
  if (step.interval) {
    showLines(["Ready?"], "single");
    enter("ready");
    find("check").focus();
  } else {
    showTerms(step.terms, step.linear);
    awaitAnswer();
  }
}

function awaitAnswer() {
  shownAt = performance.now();
  enter("answering");
  if (step.beads) abacus.focus();
  else find("typed").focus({ preventScroll: true });
}

async function present() {
  enter("busy");
  if (step.beads) abacus.focus();
  try {
    await (step.spoken ? dictate(step) : flash(step));
  } catch {
    say("This device cannot speak", ["Watch the numbers instead."]);
    await flash(step);
  }
  showLines(["?"], "single");
  awaitAnswer();
}

function check() {
  const typed = find("typed").value.normalize("NFKC").replace(/[\s,]/g, "");
  if (step.beads ? !abacus.moves.length : !/^\d{1,12}$/.test(typed)) {
    return say(step.beads ? "Move the beads first" : "Type your answer first");
  }
  if (step.beads) submit(abacus.value, abacus.moves);
  else submit(Number(typed));
}

function submit(given, moves = []) {
  const seconds = (performance.now() - shownAt) / 1000;
  delivery = deliver({ number: step.number, given, seconds, moves: moves.slice(0, MOST_MOVES).join(" ") });
}

async function deliver(answer) {
  enter("busy");
  abacus.locked = true;
  const reply = await outbox.send(answer);
  if (!reply) return location.reload();
  if (!reply.feedback) return show(reply.step);
  const { correct, advice, offerBreak } = reply.feedback;
  const heading = correct ? CHEERS[step.number % CHEERS.length] : "Not quite";
  say(heading, [advice], correct ? "right" : "wrong");
  showProgress(step.number + 1);
  upcoming = reply.step;
  enter("judged");
  if (!correct && find("help")) Object.assign(find("help"), { disabled: false, textContent: "Show me how" });
  find("check").focus({ preventScroll: true });
  if (offerBreak && !breakOffered && !upcoming.summary) {
    breakOffered = true;
    find("break").showModal();
  }
}

async function askForHelp() {
  const missed = state === "judged";
  const level = missed ? 3 : Math.min(3, step.helped + 1);
  enter("busy");
  const help = await post(form.dataset.help, { number: step.number, level });
  if (!help) return location.reload();
  step.helped = level;
  find("help").textContent = HELP[level];
  if (help.frames.length) {
    showBeads(true);
    await demonstrate(abacus, help.frames);
    showBeads(step.beads);
  }
  say(missed ? "That's how" : help.frames.length ? "Your turn" : HELP[level - 1], help.lines);
  enter(missed ? "judged" : "answering");
  find(missed ? "check" : "help").focus({ preventScroll: true });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  // A double click must not skip the verdict that its first half brought.
  if (event.submitter?.dataset.clicks > 1) return;
  ({ ready: present, answering: check, judged: () => show(upcoming) })[state]?.();
});
find("check").addEventListener("click", (event) => (event.target.dataset.clicks = event.detail));
find("help")?.addEventListener("click", askForHelp);
find("unknown")?.addEventListener("click", (event) => event.detail > 1 || submit(""));
find("clear").addEventListener("click", () => abacus.clear());
find("keypad").addEventListener("click", ({ target: { dataset: { key } } }) => {
  const typed = find("typed");
  if (key) typed.value = key === "back" ? typed.value.slice(0, -1) : (typed.value + key).slice(0, 12);
});

let first = JSON.parse(find("step").textContent);
if (first.secondsLeft != null) {
  countDown(first.secondsLeft, async () => {
    await delivery;
    find("stop").submit();
  });
}
if (outbox.waiting) {
  enter("busy");
  first = (await outbox.send(outbox.waiting))?.step ?? first;
  outbox.discard();
}
show(first);
