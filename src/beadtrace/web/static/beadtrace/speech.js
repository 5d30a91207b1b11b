// Reading aloud, for a child who cannot read yet. An element marked data-say can be heard.

const MUTED = "beadtrace-muted";
const MS_PER_LETTER = 120; // Generous: some devices never report the end of a phrase.

export const isMuted = () => Boolean(localStorage.getItem(MUTED));

export function setMuted(muted) {
  localStorage.setItem(MUTED, muted ? "yes" : "");
  hush();
}

export const hush = () => window.speechSynthesis?.cancel();

/** Resolves when it has been said, and rejects on a device that cannot speak. */
export function utter(text) {
  return new Promise((resolve, reject) => {
    const utterance = new SpeechSynthesisUtterance(text);
    // A voice on the device sends nothing to its maker, and works offline.
    const voice = speechSynthesis.getVoices().find((one) => one.localService && one.lang.startsWith("en"));
    Object.assign(utterance, { lang: "en", voice, onend: resolve, onerror: reject });
    speechSynthesis.speak(utterance);
    setTimeout(reject, 5000 + text.length * MS_PER_LETTER);
  });
}

/** Says this in place of whatever was being said. With the sound off, only if the child `asked`. */
export async function speak(phrases, asked = false) {
  const said = phrases.filter(Boolean).map((phrase) => phrase.trim().replace(/[^.!?:]$/, "$&."));
  if (!said.length || (isMuted() && !asked)) return;
  hush();
  await utter(said.join(" ")).catch(() => {});
}

const wordsOf = (element) => element.dataset.say || element.textContent;

export const speakElement = (element) => speak([wordsOf(element)]);

/** Says what the page is asking, or its open dialog. */
export function speakPage(asked = false, selector = "[data-say]") {
  const page = document.querySelector("dialog[open]") ?? document;
  const visible = [...page.querySelectorAll(selector)].filter((element) => element.getClientRects().length);
  return speak(visible.map(wordsOf), asked);
}
