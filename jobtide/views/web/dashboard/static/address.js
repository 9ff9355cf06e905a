// The address is the view: all that somebody has chosen is in it, so a link, a reload and Back all work.

/** For each part of the query, its name in the address and the values that it may have, the default first. */
const PARTS = {
  chosen: ["scaledJob", ""],
  node: ["node", ""],
  span: ["span", "5m", "1h", "12h"],
  scaledJobsFilter: ["filter", ""],
  scaledJobsOrder: ["order", "trouble", "waiting", "jobs", "name"],
  scaledJobsPage: ["page", 0],
  nodesFilter: ["nodeFilter", ""],
  nodesOrder: ["nodeOrder", "trouble", "name"],
  nodesPage: ["nodePage", 0],
  decisionsKind: ["decisions", "scaling", "trouble", "nodes", "all"],
  decisionsFilter: ["decisionFilter", ""],
};
const TEXT_MAX = 400;

/** What makes no sense in an address gets the default. Pages count from 1 there. */
export function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(
    Object.entries(PARTS).map(([part, [name, ...values]]) => {
      const text = given.get(name) ?? "";
      if (values[0] === "") return [part, text.slice(0, TEXT_MAX)];
      if (values[0] === 0) return [part, /^[1-9]\d{0,8}$/.test(text) ? text - 1 : 0];
      return [part, values.includes(text) ? text : values[0]];
    }),
  );
}

export function addressOf(query) {
  const chosen = Object.entries(PARTS)
    .filter(([part, [, usual]]) => query[part] !== usual)
    .map(([part, [name, usual]]) => [name, usual === 0 ? query[part] + 1 : query[part]]);
  return `#${new URLSearchParams(chosen)}`.replace(/%2F|%3A|%40/g, decodeURIComponent);
}

let typingIn = "";

/** Each change is a step for Back, but the letters typed into one filter are one step together. */
export function writeAddress(query, field = "") {
  const address = addressOf(query);
  if (address === addressOf(readAddress())) return;
  history[field && field === typingIn ? "replaceState" : "pushState"](null, "", address);
  typingIn = field;
}

addEventListener("popstate", () => (typingIn = ""));
