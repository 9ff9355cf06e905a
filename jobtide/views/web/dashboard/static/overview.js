// The totals.

import { Charts } from "./charts.js";
import { h, update } from "./dom.js";
import { counted, number } from "./words.js";

export function overview(section) {
  const holder = section.appendChild(h("div"));
  const charts = new Charts(holder, () => update(holder, charts.figures()));
  return ({ scaledJobs, nodes }) => {
    const count = (tone, value, words) => value > 0 && h(`span.state.${tone}`, {}, `${number(value)} ${words}`);
    const group = (total, noun, ...counts) => total > 0 && h("span", {}, counted(total, noun), counts);
    update(
      section.querySelector("#summary"),
      group(
        scaledJobs.total,
        "ScaledJob",
        count("bad", scaledJobs.tones.bad, "failing"),
        count("warning", scaledJobs.tones.warning, "held"),
      ),
      group(
        nodes.total,
        "node",
        count("bad", nodes.tones.bad, "failing"),
        count("warning", nodes.tones.warning, "blocked"),
        count("moving", nodes.tones.moving, "going"),
        count("booked", nodes.tones.booked, "booked"),
      ),
    );
    update(holder, charts.figures(scaledJobs.history, scaledJobs.sums));
  };
}
