// The view of the progress. It lays out the commands' figures, and works out none.

import { button, counted, h, svg } from "./dom.js";
import { excerpt, inWords } from "./lists.js";

/** @import {Answer, Figures, Item, Point, Row} from "./types.js" */

const [WIDTH, HEIGHT, MARGIN] = [420, 170, 40];

/** @param {number | null} share */
const percent = (share) => (share === null ? "unknown" : `${Math.round(100 * share)}%`);

/**
 * A figure with its interval, in words and as a bar from 0 to 100%.
 * @param {number | null} value
 * @param {number} low
 * @param {number} high
 */
function interval(value, low, high) {
  const bar = svg(
    "svg",
    { class: "bar", "aria-hidden": true },
    svg("rect", { class: "track", width: "100%", y: 4, height: 2 }),
    svg("rect", {
      class: "band",
      x: `${100 * low}%`,
      width: `${100 * (high - low)}%`,
      height: 10,
      rx: 3,
    }),
    value !== null && svg("circle", { cx: `${100 * value}%`, cy: 5, r: 3.5 }),
  );
  const ends = h("span", { class: "quiet" }, ` ${percent(low)} to ${percent(high)}`);
  return h("td", {}, percent(value), ends, bar);
}

/**
 * @param {string[]} heads
 * @param {[string, ...HTMLElement[]][]} rows
 */
function table(heads, rows) {
  const head = h(
    "tr",
    {},
    heads.map((name) => h("th", { scope: "col" }, name)),
  );
  const body = rows.map(([name, ...cells]) =>
    h("tr", {}, h("th", { scope: "row" }, h("bdi", {}, name)), cells),
  );
  const whole = h("table", {}, h("thead", {}, head), h("tbody", {}, body));
  return h("div", { class: "table", tabindex: rows.length > 10 && 0 }, whole);
}

/**
 * @param {string} head
 * @param {[string, number][]} counts
 */
const countTable = (head, counts) =>
  table(
    [head, "Labels"],
    counts.map(([name, count]) => [name || "(unnamed)", h("td", {}, counted(count))]),
  );

/**
 * @param {Row} row
 * @param {string} name
 * @returns {[number, number, number]}
 */
const figureOf = (row, name) => [row[name], row[`${name}_low`], row[`${name}_high`]];

/**
 * The score, or one class's recall, with its band, against the number of labels.
 * @param {Point[]} curve
 * @param {string} name
 */
function chart(curve, name) {
  const most = Math.max(...curve.map(({ labels }) => labels));
  /** @param {number} share */
  const y = (share) => HEIGHT - 24 - share * (HEIGHT - 34);
  const points = curve.flatMap(({ labels, overall, byClass }) => {
    const row = byClass.find((each) => each.name === name);
    const [value, low, high] = row ? figureOf(row, "recall") : overall;
    const x = MARGIN + (labels / most) * (WIDTH - MARGIN - 20);
    return value === null ? [] : [{ labels, x, value, low, high }];
  });
  const band = [
    ...points.map((p) => [p.x, y(p.high)]),
    ...points.toReversed().map((p) => [p.x, y(p.low)]),
  ];
  const said = points.map((p) => `${percent(p.value)} with ${p.labels} labels`).join(", ");
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": said || "Unknown",
    },
    ...[0, 0.5, 1].flatMap((share) => [
      svg("rect", { class: "track", x: MARGIN, width: WIDTH, y: y(share), height: 1 }),
      svg("text", { x: MARGIN - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    svg("polygon", { class: "band", points: band.join(" ") }),
    svg("polyline", { points: points.map((p) => [p.x, y(p.value)]).join(" ") }),
    ...points.flatMap((p) => [
      svg("circle", { cx: p.x, cy: y(p.value), r: 3 }),
      svg("text", { x: p.x, y: HEIGHT - 6, "text-anchor": "middle" }, counted(p.labels)),
    ]),
  );
}

/**
 * @param {() => Promise<Figures | undefined>} find
 * @param {(answer: Answer) => Promise<unknown>} settle
 * @param {(items: Item[]) => void} open
 */
export function progressView(find, settle, open) {
  const node = h("div", { class: "progress", tabindex: -1 });
  const said = h("p", { class: "quiet", role: "status" });
  /** @type {Map<string, {shown: string, section: HTMLElement}>} */
  const sections = new Map();
  let charted = "";
  node.append(said);

  /**
   * A section is drawn again only if its figures have changed, so that it keeps the focus.
   * @param {string} title
   * @param {unknown} figures
   * @param {() => (Node | false | undefined)[]} content
   */
  function show(title, figures, content) {
    const { shown, section } = sections.get(title) ?? { section: node.appendChild(h("section")) };
    sections.set(title, { shown: JSON.stringify(figures), section });
    if (shown === JSON.stringify(figures)) return;
    const parts = /** @type {Node[]} */ (content().filter(Boolean));
    section.hidden = !parts.length;
    section.replaceChildren(h("h2", {}, title), ...parts);
  }

  /**
   * @param {Point[]} curve
   * @param {string} scoreName
   */
  function growth(curve, scoreName) {
    const options = curve[0].byClass.map(({ name }) =>
      h("option", { value: name }, `Recall of ${name}`),
    );
    const choice = h(
      "select",
      { "aria-label": "What to draw" },
      h("option", { value: "" }, `Overall ${scoreName}`),
      options,
    );
    const figure = h("div", {}, chart(curve, charted));
    choice.value = charted;
    choice.addEventListener("change", () => {
      charted = choice.value;
      figure.replaceChildren(chart(curve, charted));
    });
    const caption =
      "Fits on the first so many labels, each scored on today's audit, with a 90% band.";
    return [choice, figure, h("p", { class: "quiet" }, caption)];
  }

  /** @param {Item} item */
  function doubt(item) {
    const keep = item.choices?.length === 1 && "Keep ";
    const choices = (item.choices ?? []).map((label) =>
      button([keep, h("bdi", {}, inWords(item, label))], "", () =>
        settle({ key: item.key, label, note: "" }).then(refresh),
      ),
    );
    const label = item.choices?.[0];
    const other = button("Open", "", () => open([label ? { ...item, label } : item]));
    const why = h("p", { class: "quiet", dir: "auto" }, item.earlier);
    return h("li", {}, excerpt(item.text), why, h("div", { class: "actions" }, choices, other));
  }

  async function refresh() {
    const figures = await find();
    if (!figures) return;
    const {
      advice,
      accuracy,
      byClass = [],
      curve = [],
      shares = [],
      agreement = [],
      recall = [],
      finds = [],
      doubts,
    } = figures;
    const asOf = advice
      ? `The figures are for ${counted(figures.labelled ?? 0)} labelled texts. `
      : "";
    const work = figures.isWorking
      ? "Newer ones are being worked out, and you can go on labelling."
      : "";
    said.textContent =
      figures.fault ||
      (advice ? asOf + work : "The figures are being worked out. You can go on labelling.");
    /** @param {string | undefined} text */
    const line = (text) => Boolean(text) && h("p", {}, text);
    show("Advice", advice, () => [
      line(advice?.replace(/^Advice: ./, (start) => start.slice(-1).toUpperCase())),
    ]);
    const most = Math.max(1, ...finds.map(([, count]) => count));
    show("Recall", [recall, finds], () => [
      ...recall.map(line),
      finds.length > 0 &&
        table(
          ["Texts read", "Finds"],
          finds.map(([span, count]) => [
            span,
            h(
              "td",
              {},
              h("meter", { max: most, value: count, "aria-hidden": "true" }),
              ` ${count}`,
            ),
          ]),
        ),
    ]);
    show("Counts", [figures.counts, figures.coders, agreement], () => [
      h(
        "div",
        { class: "beside" },
        countTable("Class", figures.counts),
        countTable("Coder", figures.coders),
      ),
      ...agreement.map(line),
    ]);
    show("Accuracy", [accuracy, byClass], () => [
      line(accuracy),
      byClass.length > 0 &&
        table(
          ["Class", "Precision", "Recall"],
          byClass.map((row) => [
            row.name,
            interval(...figureOf(row, "precision")),
            interval(...figureOf(row, "recall")),
          ]),
        ),
    ]);
    show("As the labels grew", curve, () =>
      curve.length > 1 ? growth(curve, figures.scoreName ?? "") : [],
    );
    const ranked = shares.toSorted((a, b) => b.share - a.share);
    show("Shares", shares, () => [
      shares.length > 0 &&
        table(
          ["Class", "Share of all the texts, with its 90% interval"],
          ranked.map(({ name, share, low, high }) => [name, interval(share, low, high)]),
        ),
    ]);
    show("Labels to settle", doubts, () => [
      doubts.length > 0 && h("ul", { class: "doubts" }, doubts.map(doubt)),
    ]);
  }

  return { node, press: () => false, focus: () => node.focus({ preventScroll: true }), refresh };
}
