// What the lists have in common.

import { addressOf } from "./address.js";
import { h, update } from "./dom.js";
import { number, withLocalTimes } from "./words.js";

export const state = (row) => h(`span.state.${row.tone}`, { title: row.reason }, row.label);

/** To the present view with these changes. `jump` is the section that shows them. */
export const link = (selector, query, changes, jump, ...children) =>
  h(selector, { href: addressOf({ ...query, ...changes }), "data-jump": jump }, children);

export const nodeLink = (selector, query, node, words = node) =>
  link(selector, query, { node, chosen: "", decisionsFilter: "" }, "decisions", words);

/** A row's sentence, after its reason where something is wrong: that is the word to look up. */
export const why = ({ tone, reason, message }) =>
  h("p.why", {}, ["bad", "warning"].includes(tone) && [h("b", {}, reason), " · "], withLocalTimes(message));

export function showRemark(section, ...words) {
  const remark = section.querySelector(".remark");
  update(remark, words);
  remark.hidden = !remark.hasChildNodes();
}

/** A bar, filled from the left with a share of it for each class. */
export function meter(shares) {
  let start = 0;
  const parts = Object.entries(shares).map(([name, share]) => {
    const from = start;
    start = Math.min(start + share, 1);
    return h(`path.${name}`, { d: `M${from} 0H${start}V1H${from}Z` });
  });
  return h("svg.meter", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true }, parts);
}

export function showRows(section, rows, whyNone) {
  const table = section.querySelector("table");
  table.hidden = !rows.length;
  update(table, table.tHead.cloneNode(true), rows);
  showEmpty(section, rows.length ? null : whyNone);
}

export function showEmpty(section, words) {
  const empty = section.querySelector(".empty");
  empty.hidden = !words;
  update(empty, words ? [h("strong", {}, words[0]), words.slice(1)] : []);
}

/** Adds buttons that call `turn` with a page's number, and returns the function that keeps them up to date. */
export function pager(section, turn, [back, forth] = ["Previous", "Next"]) {
  const footer = section.appendChild(h("footer", { hidden: true }));
  footer.addEventListener("click", ({ target }) => {
    if (target.ariaDisabled === "false") turn(Number(target.value));
  });
  return ({ page, size, matched }) => {
    const last = Math.min((page + 1) * size, matched);
    // Not `disabled`, which would drop the focus at either end.
    const button = (label, value, atEnd) => h("button", { type: "button", value, "aria-disabled": `${atEnd}` }, label);
    footer.hidden = matched <= size && !footer.contains(document.activeElement);
    update(
      footer,
      h("span", {}, `${number(Math.min(page * size + 1, last))}–${number(last)} of ${number(matched)}`),
      button(back, page - 1, page === 0),
      button(forth, page + 1, last === matched),
    );
  };
}
