// Backlog and Jobs over time. A pointer, a tap or the arrow keys read off an earlier moment.

import { h } from "./dom.js";
import { clock, compact, duration, number } from "./words.js";

const WIDTH = 1000;
const HEIGHT = 100;
const SPARK_STEPS = 5;
const BOX = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true };

const across = (history, back) => WIDTH * (1 - back / (history.steps - 1));

/** A round number with a whole half. */
function ceiling(values) {
  const peak = Math.max(2, ...values);
  const unit = 10 ** Math.floor(Math.log10(peak));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((each) => Math.round(each * unit * 10) / 10)
    .find((top) => top >= peak && top % 2 === 0);
}

/** The area between `values` and `floor`, and a line on top. Both have gaps where a value is unknown. */
function band(name, history, values, top, floor = []) {
  const point = (index, value) =>
    `${across(history, values.length - 1 - index).toFixed(1)} ${(HEIGHT * (1 - value / top)).toFixed(1)}`;
  const runs = [[]];
  values.forEach((value, index) => (value === null ? runs.push([]) : runs.at(-1).push(index)));
  let [line, area] = ["", ""];
  for (const run of runs.filter((each) => each.length)) {
    const upper = `M${run.map((index) => point(index, values[index])).join("L")}`;
    line += `${upper}h0`;
    area += `${upper}L${run.reverse().map((index) => point(index, floor[index] ?? 0)).join("L")}Z`;
  }
  return [h(`path.area.${name}`, { d: area }), h(`path.line.${name}`, { d: line })];
}

/** Too small for every step, so each point is the peak of several. */
export function sparkline(history) {
  const peaks = [];
  for (let end = history?.waiting.length ?? 0; end > 0; end -= SPARK_STEPS) {
    const known = history.waiting.slice(Math.max(end - SPARK_STEPS, 0), end).filter((each) => each !== null);
    peaks.unshift(known.length ? Math.max(...known) : null);
  }
  const paths = history && band("waiting", { steps: history.steps / SPARK_STEPS }, peaks, ceiling([6, ...peaks]));
  return h("svg.sparkline", BOX, paths);
}

export class Charts {
  #at = null; // the time that the cursor is on
  #history;
  #latest;

  /** `redraw` is to put `figures()` on the page again. */
  constructor(container, redraw) {
    const move = (back) => {
      const known = this.#history?.waiting.length;
      const { end, stepSeconds } = this.#history ?? {};
      this.#at = back === null || !known ? null : end - Math.max(0, Math.min(back, known - 1)) * stepSeconds;
      redraw();
    };
    const inPlot = (type, react) =>
      container.addEventListener(type, (event) => {
        const plot = event.target.closest(".plot");
        if (plot && this.#history) react(event, plot);
      });
    const point = ({ clientX }, plot) => {
      const { right, width } = plot.getBoundingClientRect();
      move(Math.round(((right - clientX) / width) * (this.#history.steps - 1)));
    };
    inPlot("pointermove", point);
    inPlot("click", point);
    inPlot("pointerout", ({ pointerType }) => pointerType === "mouse" && move(null)); // a finger must lift to read
    inPlot("pointercancel", () => move(null));
    inPlot("focusout", () => move(null));
    inPlot("keydown", (event) => {
      const back = this.#back ?? 0;
      const to = { ArrowLeft: back + 1, ArrowRight: back - 1, PageUp: back + 15, PageDown: back - 15, Home: Infinity, End: null };
      if (event.key in to && !event.altKey) {
        event.preventDefault();
        move(to[event.key]);
      }
    });
  }

  /** How many steps before the latest the cursor is, if it is on the chart. */
  get #back() {
    if (this.#at === null || !this.#history) return null;
    const back = Math.round((this.#history.end - this.#at) / this.#history.stepSeconds);
    return back >= 0 && back < this.#history.waiting.length ? back : null;
  }

  figures(history = this.#history, latest = this.#latest) {
    [this.#history, this.#latest] = [history, latest];
    const past = history ?? { steps: 2, stepSeconds: 0, waiting: [], pending: [], running: [] };
    const back = this.#back;
    const read = (name) => (back === null ? latest[name] : past[name].at(-1 - back));
    const when = back !== null && clock(past.end - back * past.stepSeconds);
    const value = (name, words = name) =>
      h(`span.value.${name}`, {}, h("strong", {}, number(read(name))), ` ${words}`);
    const jobs = past.running.map((running, index) => running + past.pending[index]);
    const [waitingTop, jobsTop] = [ceiling(past.waiting), ceiling(jobs)];
    const backlog = band("waiting", past, past.waiting, waitingTop);
    const stack = [...band("pending", past, jobs, jobsTop, past.running), ...band("running", past, past.running, jobsTop)];
    return h(
      "div.charts",
      {},
      figure("Backlog", [value("waiting", read("waiting") === 1 ? "message waiting" : "messages waiting")], past, waitingTop, backlog, back, when),
      figure("Jobs", [value("running", read("running") === 1 ? "Job running" : "Jobs running"), value("pending")], past, jobsTop, stack, back, when),
    );
  }
}

function figure(title, caption, history, top, paths, back, when) {
  const span = history.steps * history.stepSeconds;
  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("");
  const slider = {
    tabindex: 0,
    role: "slider",
    "aria-label": `${title} over time`,
    "aria-valuemin": 1 - history.steps,
    "aria-valuemax": 0,
    "aria-valuenow": -(back ?? 0),
    "aria-valuetext": back === null ? "now" : `${caption.map((each) => each.textContent).join(", ")} at ${when}`,
  };
  const cursor = back !== null && h("path.cursor", { d: `M${across(history, back)} 0V${HEIGHT}` });
  return h(
    "figure",
    {},
    h("figcaption", {}, caption),
    h("div.y", { "aria-hidden": true }, [top, top / 2, 0].map((each) => h("span", {}, compact(each)))),
    h("div.plot", slider, h("svg", BOX, h("path.grid", { d: grid }), paths, cursor)),
    h("div.x", { "aria-hidden": true }, h("span", {}, span ? `${duration(span)} ago` : ""), when && h("time", {}, when), h("span", {}, "now")),
  );
}
