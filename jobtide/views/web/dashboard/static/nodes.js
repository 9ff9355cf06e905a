// The nodes, with what books or blocks them.

import { h, update } from "./dom.js";
import { link, meter, nodeLink, pager, showRows, state, why } from "./parts.js";
import { counted, duration, number, withLocalTimes } from "./words.js";

export function nodes(section, query, ask) {
  const showPager = pager(section, (page) => ask({ nodesPage: page, node: "" }));
  return (view) => {
    const list = view.nodes;
    const unlisted = list.bookingsTotal - list.bookings.length;
    update(
      section.querySelector(".remarks"),
      list.problems.map((problem) => h("li", {}, state({ tone: "bad", label: "Problem" }), h("span", {}, problem))),
      list.totals.map(([policy, words]) => h("li", {}, h("span.tag", {}, policy), h("span", {}, words))),
      list.bookings.map((each) => booking(each, view.now)),
      unlisted > 0 && h("li.faint", {}, `and ${counted(unlisted, "more booking")}`),
    );
    showRows(section, list.rows.map((row) => node(row, query)), whyNone(list, query));
    showPager(list);
  };
}

function whyNone(list, query) {
  if (list.total) {
    const changes = { decisionsFilter: query.nodesFilter, decisionsKind: "nodes", node: "", chosen: "" };
    return [
      "No node matches",
      "The filter looks at names, policies, bookings, states and reasons. For a node that has been removed, ",
      link("a", query, changes, "decisions", "search the decisions"), ".",
    ];
  }
  if (list.policies) return ["No nodes yet", "They appear once jobtide has listed them."];
  return [
    "Scale-down is off",
    "jobtide neither reads nor touches nodes without a ScaleDownPolicy, or if scale-down is turned off. ",
    h("code", {}, "jobtide plan"), " shows what a policy would do.",
  ];
}

function booking({ key, pods, nodes, endsAt }, now) {
  const room = nodes ? `holds room for ${counted(pods, "pod")} on ${counted(nodes, "node")}` : "holds no room now";
  const words = h("span", {}, h("strong", {}, key), ` ${room}; it ends within ${duration(endsAt - now)}`);
  return h("li", {}, state({ tone: "booked", label: "Booking" }), words);
}

function node(row, query) {
  const bookings = row.bookings.map(([key, pods]) => h("span.tag.booked", {}, `${key} × ${number(pods)}`));
  return h(
    row.key === query.node ? "tbody.chosen" : "tbody",
    { "data-key": row.key },
    h(
      "tr",
      {},
      h(
        "th",
        { scope: "row" },
        nodeLink("a.name", query, row.key),
        row.policy && h("span.tag", { title: "Its ScaleDownPolicy" }, row.policy),
        bookings,
        why(row),
        row.step && h("p.why", {}, withLocalTimes(row.step)),
      ),
      h("td.status", {}, state(row)),
      h("td.number", { "data-unit": row.pods === 1 ? "pod" : "pods" }, number(row.pods)),
      h(
        "td.load",
        {},
        h("span", {}, `${Math.round(row.share * 100)}%`, h("span.faint", {}, ` ${row.resource.split("/").at(-1)}`)),
        meter({ running: row.share }),
      ),
    ),
  );
}
