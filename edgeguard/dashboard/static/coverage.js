import { request } from "./api.js";
import { html, show, svg } from "./dom.js";
import { duration, moment } from "./format.js";
import { drawingWidth, timeAxis } from "./plot.js";

// Each has a height of its own, so that the strip reads without its colours. The worse are drawn last.
const KINDS = {
  unknown: ["no record", 0.06],
  idle: ["idle", 0.2],
  inspected: ["inspected", 0.45],
  lighter_model: ["lighter model", 0.65],
  partly_missed: ["partly missed", 0.82],
  missed: ["not inspected", 1],
};
const STRIP_HEIGHT = 44;
const SHIFT_MS = 8 * 3600 * 1000;

const kindOf = (stretch) => (stretch.verdict === "blind" ? "missed" : stretch.verdict);

function bar(kind, x, width, fullHeight, ...children) {
  const height = Math.max(2, KINDS[kind][1] * fullHeight);
  return svg("rect", { class: `covered ${kind}`, x, y: fullHeight - height, width, height }, children);
}

function strip(past, width) {
  const x = (atS) => ((atS - past.since_s) / (past.until_s - past.since_s)) * width;
  const bars = Object.keys(KINDS).map((kind) =>
    past.coverage.filter((each) => kindOf(each) === kind).map((each) => {
      const words = [KINDS[kind][0], each.because, each.missed && `${each.missed} frames missed`].filter(Boolean);
      const title = svg("title", {}, `${moment(each.from_s)} to ${moment(each.to_s)}: ${words.join(", ")}`);
      return bar(kind, x(each.from_s), Math.max(2, x(each.to_s) - x(each.from_s)), STRIP_HEIGHT, title);
    }),
  );
  const frame = { class: "plot strip", viewBox: `0 0 ${width} ${STRIP_HEIGHT + 22}`, role: "img", "aria-label": "Coverage over time" };
  return svg("svg", frame, bars, timeAxis(past.since_s, past.until_s, x, STRIP_HEIGHT + 18));
}

function totals(stretches) {
  return Object.entries(KINDS).map(([kind, [name]]) => {
    const seconds = stretches.filter((each) => kindOf(each) === kind).reduce((sum, each) => sum + each.to_s - each.from_s, 0);
    return seconds >= 0.5 && html("span", {}, svg("svg", { width: 16, height: 16 }, bar(kind, 0, 16, 16)), `${name} ${duration(seconds)}`);
  });
}

function shiftForm(name) {
  const localText = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  const field = (ms) => html("input", { type: "datetime-local", required: true, value: localText(ms) });
  const [from, to, problem] = [field(Date.now() - SHIFT_MS), field(Date.now() + 60000), html("span", { role: "status" })];
  async function download(event) {
    event.preventDefault();
    const [since_s, until_s] = [from, to].map((each) => new Date(each.value) / 1000);
    try {
      const response = await request("coverage.csv", { name, since_s, until_s, zone: Intl.DateTimeFormat().resolvedOptions().timeZone });
      const href = URL.createObjectURL(await response.blob());
      html("a", { href, download: `coverage ${name} ${from.value.replace(":", "")}.csv` }).click();
      URL.revokeObjectURL(href);
      show(problem);
    } catch (error) {
      show(problem, error.message);
    }
  }
  const form = html("form", { class: "controls", onsubmit: download }, html("label", {}, "From", from), html("label", {}, "To", to), html("button", {}, "Download CSV"), problem);
  return html("details", {}, html("summary", {}, "CSV for a shift"), form);
}

export function coveragePanel(name) {
  const figure = html("figure");
  return {
    node: html("section", { class: "coverage" }, figure, shiftForm(name)),
    show: (past) => show(figure, html("figcaption", {}, html("h2", {}, "Coverage"), totals(past.coverage)), strip(past, drawingWidth(figure.clientWidth))),
  };
}
