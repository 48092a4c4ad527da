// A plot over time, in SVG. The pointer or the arrow keys read its values.

import { html, show, svg } from "./dom.js";
import { clock, moment } from "./format.js";
import { _ } from "./words.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [190, 62, 8, 24, 24];
const TIME_STEPS_S = [60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200];
const MARKS = { model_switched: _("switch"), worker_restarted: _("restart"), action_failed: _("attempt"), camera_restored: _("camera"), product_selected: _("product") };
const LABEL_WIDTH = 60;

/** Drawings are laid out for 15 px text, and grow with the page's text on a large screen. */
export const drawingWidth = (node) => Math.max(200, (node.clientWidth * 15) / parseFloat(getComputedStyle(document.body).fontSize));

/** Round local times, no closer than their labels allow. */
export function timeAxis(sinceS, untilS, x, y) {
  const [left, right] = [x(sinceS), x(untilS)];
  const stepS = TIME_STEPS_S.find((step) => x(sinceS + step) - left >= LABEL_WIDTH * 1.3) ?? Math.max(86400, (untilS - sinceS) / 4);
  const offsetS = new Date(sinceS * 1000).getTimezoneOffset() * 60;
  const labels = [];
  for (let at = Math.ceil((sinceS - offsetS) / stepS) * stepS + offsetS; at < untilS; at += stepS) {
    if (x(at) > 20 && x(at) < right - 16) labels.push(svg("text", { x: x(at), y, "text-anchor": "middle" }, clock(at)));
  }
  return labels;
}

function roundTicks(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(highest / 4));
  const step = magnitude * [1, 2, 2.5, 5, 10].find((factor) => factor * magnitude >= highest / 4);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (each, index) => index * step);
}

/** A line breaks where nothing is known. A lone point still shows, by its round cap. */
function path({ points, style }, joins, x, y) {
  let lastS = null;
  const steps = points.map(([atS, value]) => {
    const isJoined = lastS !== null && (style === "forecast" || joins(lastS, atS));
    lastS = value === null ? null : atS;
    if (value === null) return "";
    const at = `${Math.max(LEFT, x(atS)).toFixed(1)} ${y(value).toFixed(1)}`;
    return isJoined ? `L${at}` : `M${at}h0`;
  });
  return svg("path", { class: `line ${style}`, d: steps.join("") });
}

function marks(actions, x, width) {
  let labelledAt = Infinity;
  return actions.map(({ unix_s: atS, kind, message }) => {
    const hasRoom = labelledAt - x(atS) > LABEL_WIDTH + 20;
    if (hasRoom) labelledAt = x(atS);
    return svg(
      "g",
      { class: "mark" },
      svg("title", {}, `${moment(atS)} ${message}`),
      svg("path", { d: `M${x(atS)} ${HEIGHT - BOTTOM}V${TOP}l-4 -6h8l-4 6` }),
      hasRoom && svg("text", { x: Math.min(x(atS), width - 26), y: TOP - 10, "text-anchor": "middle" }, MARKS[kind] ?? _("settings")),
    );
  });
}

const key = (style, name) =>
  html("span", {}, svg("svg", { width: 26, height: 10, "aria-hidden": "true" }, svg("path", { class: `line ${style}`, d: "M2 5H24" })), name);

/** The time and each line's value at the reading that is nearest to `cursorS`. */
function readout({ lines, format }, cursorS, x, y, width) {
  const distance = ([atS]) => Math.abs(atS - cursorS);
  const [atS] = lines[0].points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  const values = lines.map((line) => [line, line.points.find(([time]) => time === atS)?.[1]]).filter(([line, value]) => value != null && line.style !== "forecast");
  const texts = [moment(atS), ...values.map(([line, value]) => `${line.name} ${format(value)}`)];
  const side = x(atS) > width / 2 ? { x: x(atS) - 10, "text-anchor": "end" } : { x: x(atS) + 10 };
  return svg(
    "g",
    { class: "readout" },
    svg("path", { d: `M${x(atS)} ${TOP}V${HEIGHT - BOTTOM}` }),
    values.map(([, value]) => svg("circle", { cx: x(atS), cy: y(value), r: 4 })),
    texts.map((text, index) => svg("text", { ...side, y: HEIGHT - BOTTOM - 8 - (texts.length - 1 - index) * 18 }, text)),
  );
}

function drawing(chart, width, cursorShare) {
  const { title, lines, format, limit, top, sinceS, untilS, joins } = chart;
  const values = lines.flatMap((line) => line.points.map(([, value]) => value)).filter((value) => value !== null);
  const caption = (...keys) => html("figcaption", {}, html("h3", {}, title), keys);
  if (values.length === 0) return [caption(), html("p", { class: "quiet" }, _("No readings in this time."))];
  const ticks = chart.ticks ?? roundTicks(Math.max(top ?? Math.max(limit ?? 0, ...values) * 1.05, 1));
  const x = (atS) => LEFT + ((atS - sinceS) / (untilS - sinceS)) * (width - LEFT - RIGHT);
  const y = (value) => HEIGHT - BOTTOM - Math.min(1, (value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (HEIGHT - TOP - BOTTOM);
  const across = (value, style) => svg("path", { class: style, d: `M${LEFT} ${y(value)}H${width - RIGHT}` });
  const cursorS = sinceS + ((cursorShare * width - LEFT) / (width - LEFT - RIGHT)) * (untilS - sinceS);
  return [
    caption(lines.length > 1 && lines.map((line) => key(line.style, line.name)), limit != null && key("limit", _("limit {value}", { value: format(limit) }))),
    svg(
      "svg",
      { class: "plot", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title, tabindex: 0 },
      ticks.map((value) => [across(value, "grid"), svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value))]),
      timeAxis(sinceS, untilS, x, HEIGHT - 5),
      marks(chart.marks ?? [], x, width),
      limit != null && across(limit, "line limit"),
      lines.map((line) => path(line, joins, x, y)),
      chart.hasDots && path({ ...lines[0], style: "dots" }, () => false, x, y),
      cursorShare !== null && readout(chart, cursorS, x, y, width),
    ),
  ];
}

export function timePlot() {
  const node = html("figure");
  let [chart, cursorShare] = [null, null];
  const draw = () => chart && show(node, drawing(chart, drawingWidth(node), cursorShare));
  const pointAt = (share) => {
    cursorShare = share === null ? null : Math.min(1, Math.max(0, share));
    draw();
  };
  node.onpointermove = node.onpointerdown = ({ clientX }) => pointAt((clientX - node.getBoundingClientRect().left) / node.clientWidth);
  node.onpointerleave = ({ pointerType }) => pointerType === "touch" || pointAt(null);
  node.addEventListener("focusout", () => pointAt(null));
  node.onkeydown = (event) => {
    const step = { ArrowLeft: -0.02, ArrowRight: 0.02 }[event.key];
    if (step) pointAt((cursorShare ?? 1) + step);
  };
  return {
    node,
    show(latest) {
      chart = latest;
      draw();
    },
  };
}
