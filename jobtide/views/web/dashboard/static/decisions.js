// The stream of decisions. Paging back pauses it, so that pages hold still.

import { addressOf } from "./address.js";
import { h, update } from "./dom.js";
import { link, nodeLink, pager, showEmpty, showRemark } from "./parts.js";
import { clock, counted, number, withLocalTimes } from "./words.js";

const HEADLINES = {
  "jobs.create": ["good", (count) => `Create ${counted(count, "Job")}`],
  "jobs.delete": ["quiet", (count) => `Delete ${counted(count, "Job")}`],
  "jobs.deadline": ["quiet", () => "Set a deadline"],
  "jobs.held": ["warning", () => "Hold"],
  "message.rejected": ["bad", () => "Reject a message"],
  "message.retry": ["warning", () => "Retry a message"],
  "message.dead-letter": ["bad", () => "Dead letter"],
  "message.duplicate": ["quiet", () => "Skip a duplicate"],
  "message.handover": ["good", (count) => `Use ${counted(count, "warm Job")}`],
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
    ask({ chosen: "", node: "", decisionsPage: 0 });
  });

  return ({ decisions: list, nodes }) => {
    const isPaused = query.decisionsUntil !== null;
    const { only } = list;
    const isGone = query.node && !nodes.rows.some((row) => row.key === query.node);
    latest = list.latest;
    update(pause, isPaused ? "Resume" : "Pause");
    showRemark(
      section,
      isPaused && `Paused; ${number(list.newer)} newer. `,
      only && [`Only those of ${only}${isGone ? ", which isn't in the cluster now" : ""}. `, h("button", { type: "button", "data-key": "all" }, "Show all")],
    );

    // The server forgets old decisions, but what somebody is reading stays.
    const asked = isPaused ? [query.decisionsUntil, query.decisionsPage, addressOf(query)].join() : "";
    if (asked && asked === drawn) return;
    drawn = asked;
    update(section.querySelector("ol"), list.rows.map((row) => decision(row, query)));
    showEmpty(section, list.rows.length ? null : whyNone(list));
    showPager(list);
  };
}

function whyNone(list) {
  if (list.latest) return ["No decision matches", "jobtide keeps the latest decisions since it started."];
  return ["No decisions yet", "Publish a message to a ScaledJob's queue, and the first appears here."];
}

function decision(row, query) {
  const [tone, headline] = HEADLINES[row.type] ?? ["quiet", () => row.type];
  const more = row.count - row.names.length;
  return h(
    "li",
    { "data-key": row.sequence },
    h(
      "div.headline",
      {},
      h(`span.state.${tone}`, { title: row.names.join(", ") + (more ? ` and ${more} more` : "") }, headline(row.count)),
      row.isNode
        ? nodeLink("a.subject", query, row.key)
        : link("a.subject", query, { chosen: row.key, node: "" }, "scaledJobs", row.key),
      row.mode !== "live" && h("span.tag", {}, row.mode),
      h("time", {}, clock(row.time)),
    ),
    h("p.why", {}, h("b", {}, row.reason), ` · ${withLocalTimes(row.message)}`),
    row.steps.length > 0 && h("div.steps", {}, row.steps.map((step) => h("p", {}, withLocalTimes(step)))),
  );
}
