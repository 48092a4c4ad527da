import { get } from "./api.js";
import { html, show } from "./dom.js";
import { CONDITIONS, badge, duration, fixed } from "./format.js";

const ROWS = 100;
const FINE = ["healthy", "idle", "starting"];

export function explanation(device, nowS, mostReasons) {
  const { action, reasons } = device;
  const more = reasons.length > mostReasons ? ` (and ${reasons.length - mostReasons} more)` : "";
  return [
    reasons.slice(0, mostReasons).map((reason, index) => html("p", {}, reason, index === mostReasons - 1 && more)),
    action && html("p", { class: "done" }, `↳ ${duration(nowS - action.unix_s)} ago: ${action.message}`),
  ];
}

export const isOverLimit = (device) => device.latency_limit_ms != null && device.latency_p95_ms > device.latency_limit_ms;

function row(device, nowS) {
  const lasted = device.since_s && device.condition !== "healthy" ? `for ${duration(nowS - device.since_s)}` : null;
  const isOld = device.stale && device.metrics_age_s !== null;
  return html(
    "a",
    { class: `row ${device.condition}`, href: `#${new URLSearchParams({ device: device.name })}` },
    html("div", { class: "state" }, badge(device.condition), html("small", {}, lasted)),
    html("bdi", { class: "name" }, device.name),
    html("div", { class: "why" }, explanation(device, nowS, 2)),
    html(
      "div",
      { class: device.stale ? "figures stale" : "figures" },
      html("span", { class: "model" }, device.model ?? "–"),
      html("span", { class: isOverLimit(device) ? "p95 over" : "p95" }, isOverLimit(device) && "▲ ", fixed(device.latency_p95_ms, " ms")),
      html("span", { class: "fps" }, fixed(device.inspected_fps)),
      isOld && html("small", {}, `${duration(device.metrics_age_s)} old`),
    ),
  );
}

function headline(counts) {
  const sum = (conditions) => conditions.reduce((total, condition) => total + counts[condition], 0);
  const all = sum(Object.keys(counts));
  const troubled = sum(Object.keys(counts).filter((condition) => !FINE.includes(condition)));
  if (all === 0) return "No device has been heard yet";
  if (troubled === 0) return all === 1 ? "The line needs no attention" : `None of ${all} lines needs attention`;
  return `${troubled} of ${all} ${all === 1 ? "line" : "lines"} ${troubled === 1 ? "needs" : "need"} attention`;
}

export function fleetView() {
  const search = html("input", { type: "search", placeholder: "Find a line", "aria-label": "Find a line" });
  const [title, counts, rows, rest] = [html("h1"), html("div", { class: "counts" }), html("div", { class: "rows" }), html("p", { class: "quiet" })];
  const heads = html(
    "div",
    { class: "row heads", "aria-hidden": "true" },
    ["State", "Line", "Why, and what it has done"].map((head) => html("span", {}, head)),
    html("div", { class: "figures" }, ["Model", "P95", "FPS"].map((head) => html("span", {}, head))),
  );
  return {
    node: html("div", {}, html("div", { class: "summary" }, title, search), counts, heads, rows, rest),
    fetch: () => get("fleet", { search: search.value.trim(), limit: ROWS }),
    show(fleet) {
      document.title = `${headline(fleet.counts)} · edgeguard`;
      show(title, headline(fleet.counts));
      show(counts, Object.keys(CONDITIONS).filter((each) => fleet.counts[each]).map((each) => badge(each, fleet.counts[each])));
      show(rows, fleet.rows.map((device) => row(device, fleet.now_s)));
      const hidden = fleet.matching - fleet.rows.length;
      show(rest, hidden > 0 && `${hidden} more, none worse than these. Find one by its name.`, search.value && !fleet.matching ? "No line has that in its name." : null);
    },
  };
}
