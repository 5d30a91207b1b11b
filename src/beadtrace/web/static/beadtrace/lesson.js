// A lesson: watch the first example, then make each move of every example yourself.

import { Abacus } from "./abacus.js";
import { demonstrate, find, markTerm, pause, say, showTerms } from "./desk.js";

const examples = JSON.parse(find("examples").textContent);
const abacus = new Abacus(find("abacus"), find("reading"));

function lay(example) {
  showTerms(example.terms);
  abacus.build(example.rods);
}

async function guide(example) {
  lay(example);
  abacus.focus();
  let before = 0;
  for (const frame of example.frames) {
    markTerm(frame.term);
    say(`Your turn: ${frame.formula}`, [frame.text]);
    while (abacus.value !== frame.value) {
      await new Promise((moved) => (abacus.onMove = moved));
      if (abacus.value === frame.value) break;
      say("Try that move again", [frame.text], "wrong");
      abacus.locked = true;
      await pause(0.6);
      abacus.show(before);
      abacus.locked = false;
    }
    before = frame.value;
  }
  abacus.locked = true;
  say(`Yes! It makes ${before}.`, [], "right");
  await pause(1.5);
}

find("watch").addEventListener("click", async () => {
  find("watch").hidden = true;
  lay(examples[0]);
  await demonstrate(abacus, examples[0].frames);
  for (const example of examples) await guide(example);
  say("You did it!", ["Now you can practise this move."], "right");
  Object.assign(find("watch"), { hidden: false, className: "", textContent: "Again" });
  Object.assign(find("done"), { className: "go big", textContent: "Done" });
  find("done").focus();
});

lay(examples[0]);
abacus.locked = true;
