// Before any sum: the parts of the abacus, and setting and reading numbers.

import { Abacus } from "./abacus.js";
import { find, pause, say, showProgress, write } from "./display.js";
import { speak } from "./speech.js";

const tasks = JSON.parse(find("tasks").textContent);
const abacus = new Abacus(find("abacus"), find("reading"));

// Said on a topic's first screens, after which the child knows the way.
const onward = (number) => number < 3 && find("next").dataset.say;
const tapped = (element) => new Promise((resolve) => (element.onclick = ({ target }) => resolve(target)));

async function watch(task) {
  abacus.locked = true;
  await pause(0.9);
  abacus.show(task.value);
}

async function set(task) {
  abacus.focus();
  find("hint").hidden = false;
  const hint = () => {
    say(task.text, [task.hint]);
    abacus.cueAll(task.value);
  };
  find("hint").onclick = hint;
  while (abacus.value !== task.value) {
    const astray = abacus.value;
    await abacus.nextMove();
    if (abacus.isBetween(astray, task.value)) abacus.cue();
    else hint();
  }
  find("hint").hidden = abacus.locked = true;
}

async function read(task) {
  abacus.locked = true;
  const buttons = task.choices.map((textContent) => Object.assign(document.createElement("button"), { type: "button", className: "big", textContent }));
  find("choices").replaceChildren(...buttons);
  buttons[0].focus();
  for (let choice; Number((choice = await Promise.race(buttons.map(tapped))).textContent) !== task.value; ) {
    choice.disabled = true;
    say("Not that one", [task.hint], "wrong");
    buttons.find((button) => !button.disabled).focus();
  }
  find("choices").replaceChildren();
}

for (const [number, task] of tasks.entries()) {
  showProgress(number, tasks.length);
  abacus.build(task.rods);
  abacus.show(task.start);
  find("abacus").dataset.part = task.part;
  find("reading").classList.toggle("secret", task.kind === "read");
  find("next").hidden = true;
  speak([...write(task.text), task.kind === "watch" && onward(number)]);
  await { watch, set, read }[task.kind](task);
  if (task.kind !== "watch") speak([...write(`Yes! That is ${task.value}.`, [], "right"), onward(number)]);
  find("reading").classList.remove("secret");
  find("next").hidden = false;
  find("next").focus({ preventScroll: true });
  await tapped(find("next"));
}
find("finished").submit();
