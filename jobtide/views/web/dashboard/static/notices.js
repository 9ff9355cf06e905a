// What somebody must know before believing the rest of the page.

import { h, update } from "./dom.js";
import { clock, counted } from "./words.js";

const MODES = { "dry-run": "Dry run", demo: "Demo" };
const byId = (id) => document.getElementById(id);
const notice = (tone, title, words) => h(`p.notice.${tone}`, {}, h("strong", {}, title), ` ${words}`);

/** `view` is the last that came, if any has; `failure` says why there is no newer one. */
export function showNotices(view, failure) {
  const [tone, label] = failure ? ["bad", "Disconnected"] : view.standby ? ["warning", "Standby"] : ["good", "Live"];
  byId("connection").className = `state ${tone}`;
  update(byId("connection"), label);
  document.title = label === "Live" ? "jobtide" : `${label} · jobtide`;
  document.body.classList.toggle("stale", Boolean(failure));
  const age = view ? ` The page shows how things stood at ${clock(view.now)}.` : "";
  update(
    byId("notices"),
    failure && notice("bad", "Disconnected.", `${failure}${age} Trying again.`),
    view ? standing(view) : [],
  );
  if (!view) return;
  byId("mode").hidden = !(view.mode in MODES);
  update(byId("mode"), MODES[view.mode], view.mode === "demo" && h("span", {}, ": a simulated cluster"));
  update(byId("about"), `jobtide ${view.version} · read-only · times are local`);
}

function standing({ standby, unlisted, mode, scaledJobs: { shadowed } }) {
  return [
    standby &&
      notice("warning", "Standby.", "This replica has nothing to show until it leads. Open the dashboard of the one that holds the Lease."),
    !standby && unlisted.length > 0 &&
      notice("warning", "Starting.", `Nothing is decided until these are listed: ${unlisted.join(", ")}. If this lasts, see the log.`),
    mode === "dry-run" &&
      notice("moving", "Dry run.", "Nothing is written to the cluster. The Jobs and drains that jobtide decides on are imagined."),
    shadowed > 0 &&
      notice("moving", "Shadow mode.", `KEDA runs ${counted(shadowed, "ScaledJob")} here. jobtide only says what it would do for those, and counts the Jobs that it would have made.`),
  ];
}
