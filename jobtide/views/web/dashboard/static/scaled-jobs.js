// The ScaledJobs. The chosen one opens in place.

import { Charts, sparkline } from "./charts.js";
import { h, update } from "./dom.js";
import { meter, pager, showRemark, showRows, state, why } from "./parts.js";
import { number, withLocalTimes } from "./words.js";

export function scaledJobs(section, query, ask) {
  const showPager = pager(section, (page) => ask({ scaledJobsPage: page, chosen: "" }));
  const charts = new Charts(section, () => {
    const holder = section.querySelector(".history");
    if (holder) update(holder, charts.figures());
  });
  const keyAt = (element) => element?.closest("tbody")?.dataset.key ?? "";

  section.addEventListener("click", ({ target }) => {
    const isSelecting = !target.closest("button") && !getSelection().isCollapsed;
    if (target.closest("tr.summary") && !isSelecting) {
      ask({ chosen: keyAt(target) === query.chosen ? "" : keyAt(target), node: "", decisionsPage: 0 });
    }
  });
  section.addEventListener("keydown", ({ key, target }) => {
    if (key === "Escape" && keyAt(target)) {
      target.closest("tbody").querySelector("button").focus();
      ask({ chosen: "" });
    }
  });
  section.addEventListener("focusin", ({ target }) => {
    if (keyAt(target) !== query.focused) ask({ focused: keyAt(target) });
  });
  section.addEventListener("focusout", ({ relatedTarget }) => {
    if (!keyAt(relatedTarget)) query.focused = "";
  });

  return (view) => {
    const list = view.scaledJobs;
    const rows = list.rows.map((row) =>
      h(row.details ? "tbody.chosen" : "tbody", { "data-key": row.key }, summary(row), row.details && details(row, charts)),
    );
    const isMissing = query.chosen && !view.unlisted.length && !list.rows.some((row) => row.details);
    showRemark(
      section,
      isMissing && ["There is no ScaledJob ", h("strong", {}, query.chosen), ". It may have been deleted, or this jobtide doesn't serve it."],
    );
    showRows(section, rows, whyNone(view));
    showPager(list);
  };
}

function whyNone(view) {
  if (view.scaledJobs.total) return ["No ScaledJob matches", "The filter looks at names, queues, states and reasons."];
  if (view.unlisted.length) return ["Reading the cluster", "ScaledJobs appear as they are listed."];
  return [
    "No ScaledJobs yet",
    "Apply one with ", h("code", {}, "kubectl apply"), ", or convert KEDA's with ", h("code", {}, "jobtide migrate"),
    ". If some are missing here, check ", h("code", {}, "--namespace"), " and ", h("code", {}, "--selector"), ".",
  ];
}

function summary(row) {
  const jobs = row.running + row.pending;
  const room = Math.max(row.max, jobs, 1);
  const opener = { type: "button", "aria-expanded": `${Boolean(row.details)}` };
  return h(
    "tr.summary",
    {},
    h(
      "th",
      { scope: "row" },
      h("button.name", opener, h("span.faint", {}, `${row.namespace}/`), h("wbr"), row.name),
      row.keda && h("span.tag", {}, `KEDA ${row.keda}`),
      why(row),
      row.notes.map(([tone, words]) => h(`p.why.note.${tone}`, {}, withLocalTimes(words))),
    ),
    h("td.status", {}, state(row)),
    h("td.trend", {}, sparkline(row.trend)),
    h("td.number", { "data-unit": "waiting" }, number(row.waiting)),
    h(
      "td.load",
      {},
      h("span", { "data-unit": "Jobs" }, number(jobs), row.max !== null && h("span.faint", {}, ` of ${number(row.max)}`)),
      meter({ running: row.running / room, pending: row.pending / room }),
    ),
  );
}

function details(row, charts) {
  const { history, queues, facts, trouble } = row.details;
  const fact = (name, ...values) => h("div", {}, h("dt", {}, name), h("dd", {}, values));
  const depth = (queue) =>
    [queue.ready !== null && `${number(queue.ready)} waiting`, queue.problem].filter(Boolean).map((each) => ` · ${each}`).join("");
  return h(
    "tr.details",
    {},
    h(
      "td",
      { colspan: 5 },
      h("div.history", {}, charts.figures(history, row)),
      h(
        "dl",
        {},
        trouble && fact("Not ready", withLocalTimes(trouble.words)),
        trouble?.commands.length > 0 && fact("Look at", trouble.commands.map((command) => h("code.command", {}, command))),
        queues.map((queue) => fact(`${queue.type} trigger`, h("code", {}, queue.name), depth(queue))),
        facts.map(([name, value]) => fact(name, withLocalTimes(value))),
      ),
    ),
  );
}
