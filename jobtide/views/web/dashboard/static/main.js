// Asks for the view once a second while the tab is in sight, and at once when somebody changes the query.

import { decisions } from "./decisions.js";
import { nodes } from "./nodes.js";
import { showNotices } from "./notices.js";
import { overview } from "./overview.js";
import { scaledJobs } from "./scaled-jobs.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;

const byId = (id) => document.getElementById(id);
const chosenInAddress = () => new URLSearchParams(location.hash.slice(1)).get("scaledJob") ?? "";

const query = { chosen: chosenInAddress(), focused: "", decisionsKind: "scaling", decisionsUntil: null, decisionsPage: 0 };
const sections = [
  overview(byId("overview")),
  scaledJobs(byId("scaledJobs"), query, ask),
  decisions(byId("decisions"), query, ask),
  nodes(byId("nodes"), ask),
];
let view = null;
let timer = 0;
let isAsking = false;

function ask(changes = {}) {
  Object.assign(query, changes);
  if ("chosen" in changes) {
    history.replaceState(null, "", query.chosen ? `#scaledJob=${query.chosen}` : location.pathname);
  }
  if (!isAsking) refresh();
}

const encoded = () => `${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null))}`;

async function refresh() {
  clearTimeout(timer);
  isAsking = true;
  const asked = encoded();
  const { answer, failure } = await fetchView(asked);
  isAsking = false;
  if (asked !== encoded()) return refresh();
  if (answer && view && answer.run !== view.run && query.decisionsUntil !== null) {
    return ask({ decisionsUntil: null, decisionsPage: 0 }); // another process numbers its decisions afresh
  }
  if (!document.hidden) timer = setTimeout(refresh, INTERVAL_MS);
  view = answer ?? view;
  showNotices(view, failure);
  if (answer) {
    for (const show of sections) show(view);
    for (const part of document.querySelectorAll("main, nav")) part.hidden = view.standby;
  }
}

async function fetchView(parameters) {
  try {
    const response = await fetch(`view.json?${parameters}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? { answer: await response.json() } : { failure: `The server answers ${response.status}.` };
  } catch {
    return { failure: "jobtide doesn't answer." };
  }
}

document.addEventListener("input", ({ target }) => {
  const list = target.closest("section").id;
  ask({ [target.name]: target.value, ...(list !== "overview" && { [`${list}Page`]: 0 }) });
});
document.addEventListener("click", ({ target }) => {
  const section = byId(target.dataset.jump);
  section?.focus({ preventScroll: true });
  section?.scrollIntoView();
});
document.addEventListener("visibilitychange", () => document.hidden || ask());
addEventListener("hashchange", () => ask({ chosen: chosenInAddress() }));
refresh();
