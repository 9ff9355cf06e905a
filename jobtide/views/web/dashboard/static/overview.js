// The totals. Each count is a link to the rows that it counts.

import { Charts } from "./charts.js";
import { h, update } from "./dom.js";
import { link } from "./parts.js";
import { counted, number } from "./words.js";

export function overview(section, query) {
  const holder = section.appendChild(h("div"));
  const charts = new Charts(holder, () => update(holder, charts.figures()));
  const totals = (id, noun, { total, groups }) => {
    const counts = groups.map(({ tone, word, count }) => {
      const changes = { [`${id}Filter`]: `is:${word}`, [`${id}Page`]: 0, chosen: "", node: "" };
      return link(`a.state.${tone}`, query, changes, id, `${number(count)} ${word}`);
    });
    return total > 0 && h("span", {}, counted(total, noun), counts);
  };
  return ({ scaledJobs, nodes }) => {
    update(section.querySelector("#summary"), totals("scaledJobs", "ScaledJob", scaledJobs), totals("nodes", "node", nodes));
    update(holder, charts.figures(scaledJobs.history, scaledJobs.sums));
  };
}
