// A double tap counts once. Beads and the keypad, marked data-repeats, count every tap.

addEventListener("click", (event) => {
  const repeated = event.detail > 1 && event.target.closest("button") && !event.target.closest("[data-repeats]");
  if (!repeated) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// Not every browser counts taps, so a form that is on its way also ignores another.
const PATIENCE_MS = 5000;
const sentAt = new WeakMap();
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - sentAt.get(event.target) < PATIENCE_MS) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});
