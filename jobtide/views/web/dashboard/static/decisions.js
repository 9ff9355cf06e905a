// The stream of decisions. Paging back pauses it, so that pages hold still.

import { h, update } from "./dom.js";
import { pager, showEmpty } from "./parts.js";
import { clock, counted, number, spaced } from "./words.js";

const HEADLINES = {
  "jobs.create": ["good", (count) => `Create ${counted(count, "Job")}`],
  "jobs.delete": ["quiet", (count) => `Delete ${counted(count, "Job")}`],
  "jobs.deadline": ["quiet", () => "Set a deadline"],
  "jobs.held": ["warning", () => "Hold"],
  "message.rejected": ["bad", () => "Reject a message"],
  "command.failed": ["bad", () => "Refused"],
  "node.cordon": ["moving", () => "Cordon"],
  "node.drain": ["moving", (count) => `Evict ${counted(count, "pod")}`],
  "node.reopen": ["warning", () => "Reopen"],
  "node.remove": ["moving", () => "Remove"],
};

export function decisions(section, query, ask) {
  const pause = section.querySelector("#pause");
  const remark = section.querySelector(".remark");
  let latest = 0;
  let drawn = ""; // what the list answers, while it is paused

  const turn = (page) => ask({ decisionsUntil: query.decisionsUntil ?? latest, decisionsPage: page });
  const showPager = pager(section, turn, ["Newer", "Older"]);
  pause.addEventListener("click", () =>
    query.decisionsUntil === null ? turn(0) : ask({ decisionsUntil: null, decisionsPage: 0 }),
  );
  remark.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    pause.focus(); // this button is about to go
    ask({ chosen: "", decisionsPage: 0 });
  });

  return ({ decisions: list }) => {
    const isPaused = query.decisionsUntil !== null;
    const only = query.decisionsKind === "nodes" ? "" : query.chosen;
    latest = list.latest;
    update(pause, isPaused ? "Resume" : "Pause");
    update(
      remark,
      isPaused && `Paused; ${number(list.newer)} newer. `,
      only && [`Only those of ${only}. `, h("button", { type: "button", "data-key": "all" }, "Show all")],
    );
    remark.hidden = !only && !isPaused;

    // The server forgets old decisions, but what somebody is reading stays.
    const asked = isPaused ? [query.decisionsUntil, query.decisionsPage, query.decisionsKind, only].join() : "";
    if (asked && asked === drawn) return;
    drawn = asked;
    update(section.querySelector("ol"), list.rows.map(decision));
    showEmpty(section, list.rows.length ? null : whyNone(list));
    showPager(list);
  };
}

function whyNone(list) {
  if (list.latest) return ["None of this kind", "jobtide keeps the latest decisions since it started."];
  return ["No decisions yet", "Publish a message to a ScaledJob's queue, and the first appears here."];
}

function decision(row) {
  const [tone, headline] = HEADLINES[row.type] ?? ["quiet", () => row.type];
  const more = row.count - row.names.length;
  const inputs = Object.entries(row.inputs).filter(([, value]) => value).map(([name, value]) =>
    h("span", {}, `${spaced(name)} `, h("b", {}, typeof value === "number" ? number(value) : `${value}`)),
  );
  return h(
    "li",
    { "data-key": row.sequence },
    h(
      "div.headline",
      {},
      h(`span.state.${tone}`, { title: row.names.join(", ") + (more ? ` and ${more} more` : "") }, headline(row.count)),
      h("span.subject", {}, row.key),
      row.mode !== "live" && h("span.tag", {}, row.mode),
      h("time", {}, clock(row.time)),
    ),
    h("p.why", {}, h("b", {}, row.reason), ` · ${row.message}`),
    inputs.length > 0 && h("p.inputs", {}, inputs),
  );
}
