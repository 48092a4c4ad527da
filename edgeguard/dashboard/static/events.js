import { html } from "./dom.js";
import { duration, moment, size } from "./format.js";

const SIGNS = { critical: "✕", warning: "!", info: "·" };

/** Keys carry their units, which is enough to make a value readable. */
function readable(key, value) {
  if (value === null) return [key, "unknown"];
  if (typeof value !== "number") return [key, typeof value === "string" ? value : JSON.stringify(value)];
  if (key.includes("_bytes")) return [key.replace("_bytes", ""), size(value)];
  if (/(?<!_per)_s$/.test(key)) return [key.slice(0, -2), value >= 90 ? duration(value) : `${value} s`];
  return key.endsWith("_ms") ? [key.slice(0, -3), `${value} ms`] : [key, String(value)];
}

function flattened(data, path) {
  return Object.entries(data).flatMap(([key, value]) => {
    const isTable = value !== null && typeof value === "object" && !Array.isArray(value) && path.length < 3;
    if (isTable) return flattened(value, key === "evidence" && path.length === 0 ? [""] : [...path, key]);
    const [name, text] = readable(key, value);
    return [[[...path, name].join(" ").replaceAll("_", " "), text]];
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
