// Lists of texts to open: the history, and what a search has found.

import { button, h } from "./dom.js";
import { coveredBy } from "./spans.js";

/** @import {Item, Label, Listing} from "./types.js" */

const [BEFORE, SHOWN] = [60, 240]; // characters of a long text
const PAUSE = 200; // milliseconds after a key, before the search

/**
 * A label in a few words.
 * @param {Item} item
 * @param {Label} label
 */
export function inWords(item, label) {
  if (!label) return "skipped";
  const marks = label.map((mark) =>
    mark.stop ? `${coveredBy(item, mark)} (${mark.name})` : mark.name,
  );
  return marks.join(", ") || (item.tokens ? "no spans" : "no class");
}

/**
 * The start of a text, or the part around a word.
 * @param {string} text
 * @param {string} word
 */
export function excerpt(text, word = "") {
  const at = word ? text.toLowerCase().indexOf(word.toLowerCase()) : -1;
  const from = at > SHOWN - BEFORE ? at - BEFORE : 0;
  const [start, end] = at < 0 ? [0, 0] : [at, at + word.length];
  const to = Math.max(from + SHOWN, end);
  return h(
    "span",
    { class: "excerpt", dir: "auto" },
    (from ? "…" : "") + text.slice(from, start).toWellFormed(),
    at >= 0 && h("b", {}, text.slice(start, end)),
    text.slice(end, to).toWellFormed() + (to < text.length ? "…" : ""),
  );
}

/**
 * @param {{prompt: string, empty: string, needsWords: boolean}} wording
 * @param {(words: string) => Promise<Listing | undefined>} find
 * @param {(items: Item[]) => void} open Called with the item that was chosen, and those after it.
 */
export function listView({ prompt, empty, needsWords }, find, open) {
  const field = h("input", {
    type: "search",
    placeholder: prompt,
    "aria-label": prompt,
    dir: "auto",
  });
  const said = h("p", { class: "quiet", role: "status" });
  const list = h("ul", { class: "list" });
  let timer = 0;

  async function refresh() {
    const words = field.value.trim();
    const listing = words || !needsWords ? await find(words) : { items: [], hasMore: false };
    if (!listing || words !== field.value.trim()) return;
    const { items, hasMore } = listing;
    const count = `${items.length} ${items.length === 1 ? "text" : "texts"}. Choose one to open it.`;
    const none = words ? "No text has all those words." : empty;
    said.textContent = hasMore
      ? `The first ${count} More words would narrow them.`
      : items.length
        ? count
        : none;
    const rows = items.map((item, place) => {
      const answer =
        item.label !== undefined &&
        [inWords(item, item.label), item.note].filter(Boolean).join(" · ");
      const content = [
        excerpt(item.text, words.split(/\s+/)[0]),
        answer && h("bdi", { class: "said" }, answer),
      ];
      return h(
        "li",
        {},
        button(content, "", () => open(items.slice(place))),
      );
    });
    // A search that began before Enter may end after it.
    const focused = [...list.children].findIndex((row) => row.contains(document.activeElement));
    list.replaceChildren(...rows);
    rows[focused]?.querySelector("button")?.focus();
  }

  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, PAUSE);
  });

  /** @param {string} key */
  function press(key) {
    const stops = [field, ...list.querySelectorAll("button")];
    const at = stops.indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
    if (key === "ArrowDown" || key === "ArrowUp") stops[at + (key === "ArrowUp" ? -1 : 1)]?.focus();
    else if (key === "Enter") refresh().then(() => list.querySelector("button")?.focus());
    else if (key === "/") field.focus();
    else return false;
    return true;
  }

  return { node: h("div", {}, field, said, list), press, focus: () => field.focus(), refresh };
}
