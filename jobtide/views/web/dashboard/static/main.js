// Asks for the view once a second while the tab is in sight, and at once when somebody changes the query.

import { readAddress, writeAddress } from "./address.js";
import { decisions } from "./decisions.js";
import { nodes } from "./nodes.js";
import { showNotices } from "./notices.js";
import { overview } from "./overview.js";
import { scaledJobs } from "./scaled-jobs.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;

const byId = (id) => document.getElementById(id);
const UNPAUSED = { decisionsUntil: null, decisionsPage: 0 };

const query = { ...readAddress(), ...UNPAUSED, focused: "" };
const sections = [
  overview(byId("overview"), query),
  scaledJobs(byId("scaledJobs"), query, ask),
  decisions(byId("decisions"), query, ask),
  nodes(byId("nodes"), query, ask),
];
let view = null;
let drawn = { ...query }; // what `view` answers
let timer = 0;
let isAsking = false;
let scrollOnce = scrollToChosen; // when the next answer has been drawn

function ask(changes = {}, typedIn = "") {
  Object.assign(query, changes);
  writeAddress(query, typedIn);
  if (!isAsking) refresh();
}

function scrollToChosen() {
  const row = document.querySelector("tbody.chosen");
  const instead = query.node ? "decisions" : query.chosen && "scaledJobs";
  (row ?? byId(instead))?.scrollIntoView({ block: row ? "nearest" : "start" });
}

function jumpTo(id) {
  byId(id).focus({ preventScroll: true });
  byId(id).scrollIntoView();
}

/** They say what is on the page, so while it can't change, neither can they. */
function showControls(isCutOff) {
  for (const control of document.querySelectorAll("main [name]")) {
    const value = drawn[control.name];
    control.disabled = isCutOff;
    if (control.type === "radio") {
      control.checked = control.value === value;
      control.parentNode.classList.toggle("drawn", control.checked);
    } else if (control.value !== value) control.value = value;
  }
}

const encoded = () => `${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null))}`;

async function refresh() {
  clearTimeout(timer);
  isAsking = true;
  const asked = encoded();
  const { answer, failure } = await fetchView(asked);
  isAsking = false;
  if (answer && asked !== encoded()) return refresh();
  if (answer && view && answer.run !== view.run && query.decisionsUntil !== null) {
    return ask(UNPAUSED); // another process numbers its decisions afresh
  }
  if (!document.hidden) timer = setTimeout(refresh, INTERVAL_MS);
  if (answer) [view, drawn] = [answer, { ...query }];
  showNotices(view, failure);
  showControls(!answer);
  if (!answer) return;
  for (const show of sections) show(view);
  for (const part of document.querySelectorAll("main, nav")) part.hidden = view.standby;
  if (!view.standby && !view.unlisted.length) {
    scrollOnce?.();
    scrollOnce = null;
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
  const isFilter = target.type === "search";
  const changes = { [target.name]: target.value, ...(list !== "overview" && { [`${list}Page`]: 0 }) };
  // A chosen row stays through any order, but would sit oddly above a filter that it doesn't match.
  if (isFilter && list !== "decisions") changes[list === "nodes" ? "node" : "chosen"] = "";
  ask(changes, isFilter ? target.name : "");
});
document.addEventListener("click", (event) => {
  const { jump } = event.target.closest("[data-jump]")?.dataset ?? {};
  if (!jump || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const link = event.target.closest("a");
  if (!link) return jumpTo(jump);
  event.preventDefault();
  if (link.hash !== location.hash) history.pushState(null, "", link.href);
  followAddress(() => {
    jumpTo(jump);
    if (jump === "scaledJobs") scrollToChosen();
  });
});

function followAddress(scroll) {
  scrollOnce = scroll;
  ask({ ...readAddress(), ...UNPAUSED });
}

document.addEventListener("visibilitychange", () => document.hidden || ask());
addEventListener("popstate", () => followAddress(scrollToChosen));
refresh();
