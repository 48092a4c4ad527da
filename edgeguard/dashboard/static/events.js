import { html } from "./dom.js";
import { duration, moment, size } from "./format.js";

const SIGNS = { critical: "✕", warning: "!", info: "·" };

/** Keys carry their units, which is enough to make a value readable. */
function readable(key, value) {
  if (typeof value === "number" && key.includes("bytes")) return size(value);
  if (typeof value === "number" && /(?<!_per)_s$/.test(key) && value >= 90) return duration(value);
  return typeof value === "string" ? value : JSON.stringify(value);
}

function flattened(data, path) {
  return Object.entries(data).flatMap(([key, value]) => {
    const isTable = value !== null && typeof value === "object" && !Array.isArray(value) && path.length < 3;
    if (isTable) return flattened(value, key === "evidence" && path.length === 0 ? [""] : [...path, key]);
    return [[[...path, key].join(" ").replaceAll("_", " "), value === null ? "unknown" : readable(key, value)]];
  });
}

export const evidence = (data) =>
  html("dl", { class: "evidence" }, flattened(data, []).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

function entry(event) {
  const sign = html("span", { class: `sign ${event.severity}`, role: "img", "aria-label": event.severity }, SIGNS[event.severity]);
  const summary = html("summary", {}, html("time", {}, moment(event.unix_s)), sign, html("span", {}, event.message));
  return html("details", { class: "event" }, summary, evidence({ kind: event.kind, ...event.data }));
}

export function eventList() {
  const list = html("div", {}, html("p", { class: "quiet" }, "None heard yet."));
  let entries = new Map(); // kept, so that an opened one stays open
  return {
    node: html("section", {}, html("h2", {}, "Events"), list),
    show(events) {
      if (events.length === 0 || entries.has(events[0].id)) return;
      entries = new Map(events.map((event) => [event.id, entries.get(event.id) ?? entry(event)]));
      list.replaceChildren(...entries.values());
    },
  };
}
