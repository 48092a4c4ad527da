import { get, repeat } from "./api.js";
import { commandPanel } from "./commands.js";
import { coveragePanel } from "./coverage.js";
import { html, show } from "./dom.js";
import { eventList } from "./events.js";
import { explanation, isOverLimit } from "./fleet.js";
import { amount, badge, duration, fixed, size } from "./format.js";
import { plots } from "./plots.js";

const SPANS = { "15 min": 900, "1 h": 3600, "8 h": 28800, "24 h": 86400 };
const PAST_EVERY_MS = 2000;

function facts(device) {
  const [status, metrics] = [device.status ?? {}, device.metrics ?? {}];
  const rung = status.rung > 0 ? ` (${status.rung + 1} of ${status.models.length})` : "";
  return Object.entries({
    Model: status.model ? status.model + rung : "–",
    P95: (isOverLimit(device) ? "▲ " : "") + fixed(metrics.latency_p95_ms, " ms"),
    FPS: fixed(metrics.inspected_fps),
    Memory: size(metrics.rss_bytes),
    GPU: amount(metrics.gpu_percent, " %"),
    Temperature: amount(metrics.temp_c, " °C"),
  }).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

function smallPrint({ status, unreadable_messages: unreadable }) {
  const cameras = Object.entries(status?.cameras ?? {}).map(
    ([name, { state, reason }]) => `camera ${name}: ${[state, reason].filter(Boolean).join(", ").replaceAll("_", " ")}`,
  );
  return [
    ...cameras,
    status?.product,
    status?.provider,
    status?.version && `edgeguard ${status.version}`,
    status?.clock_synced === false && "its clock is not synchronised",
    unreadable > 0 && `${unreadable} of its messages could not be read`,
    ...(status?.notes ?? []),
  ].filter(Boolean).join(" · ");
}

function head(device) {
  const lasted = device.since_s ? `for ${duration(device.now_s - device.since_s)}` : null;
  const age = device.metrics_age_s === null ? "No readings have come." : `These readings are ${duration(device.metrics_age_s)} old.`;
  return [
    html("div", { class: "summary" }, html("h1", {}, html("bdi", {}, device.name)), badge(device.condition), html("small", {}, lasted)),
    html("div", { class: "why" }, explanation(device, device.now_s, 10)),
    html("dl", { class: device.stale ? "facts stale" : "facts" }, facts(device)),
    html("p", { class: "age" }, device.stale && age),
    html("p", { class: "quiet" }, smallPrint(device)),
  ];
}

export function deviceView(name, signal) {
  const [top, charts] = [html("section", { class: "head" }), html("div", { class: "plots" })];
  const [coverage, events, commands] = [coveragePanel(name), eventList(), commandPanel(name)];
  let [spanS, metrics] = [SPANS["15 min"], null];

  async function showPast() {
    const asked = spanS;
    const past = await get("past", { name, span_s: asked }).catch(() => null); // the banner tells of an outage
    if (!past || asked !== spanS || signal.aborted) return;
    const columns = getComputedStyle(charts).gridTemplateColumns.split(" ");
    show(charts, plots(past, metrics ?? {}, parseFloat(columns[0])));
    coverage.show(past);
    events.show(past.events);
  }

  const choices = Object.entries(SPANS).map(([label, seconds]) => {
    const choose = ({ target }) => {
      spanS = seconds;
      choices.forEach((each) => each.setAttribute("aria-pressed", each === target));
      showPast();
    };
    return html("button", { "aria-pressed": String(seconds === spanS), onclick: choose }, label);
  });

  let isFollowingPast = false;
  return {
    node: html(
      "div",
      {},
      html("a", { href: "#", class: "back" }, "← All lines"),
      top,
      commands.node,
      html("div", { class: "spans", role: "group", "aria-label": "Time shown" }, choices),
      coverage.node,
      charts,
      events.node,
    ),
    fetch: () => get("device", { name }),
    show(device) {
      document.title = `${name} · edgeguard`;
      metrics = device.metrics;
      show(top, head(device));
      commands.show(device);
      if (!isFollowingPast) repeat(showPast, PAST_EVERY_MS, signal);
      isFollowingPast = true;
    },
  };
}
