// A plot over time, in SVG.

import { html, svg } from "./dom.js";
import { clock, moment } from "./format.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [200, 62, 8, 24, 24];
const TIME_STEPS_S = [60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200];
const MARKS = { model_switched: "switch", worker_restarted: "restart", action_failed: "failed", camera_restored: "camera" };
const ROOM_FOR_A_LABEL = 60;

/** Drawings are laid out for 15 px text, and grow with the page's text on a large screen. */
export const drawingWidth = (pixels) => (pixels * 15) / parseFloat(getComputedStyle(document.body).fontSize);

/** Round local times, no closer than their labels allow. */
export function timeAxis(sinceS, untilS, x, y) {
  const [left, right] = [x(sinceS), x(untilS)];
  const stepS = TIME_STEPS_S.find((step) => x(sinceS + step) - left >= ROOM_FOR_A_LABEL * 1.3) ?? 86400;
  const offsetS = new Date(sinceS * 1000).getTimezoneOffset() * 60;
  const labels = [];
  for (let at = Math.ceil((sinceS - offsetS) / stepS) * stepS + offsetS; at < untilS; at += stepS) {
    if (x(at) > 20 && x(at) < right - 16) labels.push(svg("text", { x: x(at), y, "text-anchor": "middle" }, clock(at)));
  }
  return labels;
}

function valueTicks(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(highest / 4));
  const step = magnitude * [1, 2, 2.5, 5, 10].find((factor) => factor * magnitude >= highest / 4);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}

/** A line breaks where nothing is known. A lone point still shows, by its round cap. */
function path({ points, style }, past, x, y) {
  let lastS = -Infinity;
  const steps = points.map(([atS, value]) => {
    const longestStepS = style === "forecast" ? 1e9 : past.stale_after_s + (lastS < past.minutes_until_s ? 60 : 0);
    const joins = atS - lastS <= longestStepS;
    lastS = value === null ? -Infinity : atS;
    if (value === null) return "";
    const at = `${Math.max(LEFT, x(atS)).toFixed(1)} ${y(value).toFixed(1)}`;
    return joins ? `L${at}` : `M${at}h0`;
  });
  return svg("path", { class: `line ${style}`, d: steps.join("") });
}

function marks(actions, x, width) {
  let labelledAt = Infinity;
  return actions.map(({ unix_s: atS, kind, message }) => {
    const hasRoom = labelledAt - x(atS) > ROOM_FOR_A_LABEL + 20;
    if (hasRoom) labelledAt = x(atS);
    return svg(
      "g",
      { class: "mark" },
      svg("title", {}, `${moment(atS)} ${message}`),
      svg("path", { d: `M${x(atS)} ${HEIGHT - BOTTOM}V${TOP}l-4 -6h8l-4 6` }),
      hasRoom && svg("text", { x: Math.min(x(atS), width - 26), y: TOP - 10, "text-anchor": "middle" }, MARKS[kind] ?? "config"),
    );
  });
}

const key = (style, name) =>
  html("span", {}, svg("svg", { width: 26, height: 10 }, svg("path", { class: `line ${style}`, d: "M2 5H24" })), name);

export function plot({ title, lines, format, limit, top, untilS }, past, width) {
  const values = lines.flatMap((line) => line.points.map(([, value]) => value)).filter((value) => value !== null);
  if (values.length === 0) {
    return html("figure", {}, html("figcaption", {}, html("h2", {}, title)), html("p", { class: "quiet" }, "No readings in this time."));
  }
  const ticks = valueTicks(Math.max(top ?? Math.max(limit ?? 0, ...values) * 1.05, 1));
  const endS = untilS ?? past.until_s;
  const x = (atS) => LEFT + ((atS - past.since_s) / (endS - past.since_s)) * (width - LEFT - RIGHT);
  const y = (value) => HEIGHT - BOTTOM - Math.min(1, value / ticks.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const across = (value, style) => svg("path", { class: style, d: `M${LEFT} ${y(value)}H${width - RIGHT}` });
  return html(
    "figure",
    {},
    html("figcaption", {}, html("h2", {}, title), lines.map((line) => key(line.style, line.name)), limit != null && key("limit", `limit ${format(limit)}`)),
    svg(
      "svg",
      { class: "plot", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `${title} over time` },
      ticks.map((value) => [across(value, "grid"), svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value))]),
      timeAxis(past.since_s, endS, x, HEIGHT - 5),
      marks(past.marks, x, width),
      limit != null && across(limit, "line limit"),
      lines.map((line) => path(line, past, x, y)),
    ),
  );
}
