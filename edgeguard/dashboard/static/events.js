import { html, show } from "./dom.js";
import { duration, moment, size } from "./format.js";
import { _ } from "./words.js";

const SIGNS = { critical: ["✕", _("critical")], warning: ["!", _("warning")], info: ["·", _("information")] };
const SHOWN_AT_FIRST = 8;

/** Keys carry their units, which is enough to make a value readable. */
function readable(key, value) {
  if (value === null) return [key, "null"];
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

/** The names are those of the MQTT reference, so they stay in English. */
export const evidence = (data) =>
  html("dl", { class: "evidence", lang: "en", translate: "no" }, flattened(data, []).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

function entry(event) {
  const [sign, severity] = SIGNS[event.severity];
  const summary = html(
    "summary",
    {},
    html("time", {}, moment(event.unix_s)),
    html("span", { class: `sign ${event.severity}`, role: "img", "aria-label": severity }, sign),
    html("span", {}, event.message, event.time_is_unsure && html("small", {}, " ", _("The time is from a clock that was not synchronised."))),
  );
  return html("details", { class: "event", "data-key": `event ${event.id}` }, summary, evidence({ kind: event.kind, ...event.data }));
}

export function eventList() {
  const list = html("div");
  let [events, limit] = [[], SHOWN_AT_FIRST];

  function draw() {
    const onclick = () => {
      limit = Infinity;
      draw();
    };
    show(
      list,
      events.length === 0 && html("p", { class: "quiet" }, _("No event has been heard yet.")),
      events.slice(0, limit).map(entry),
      events.length > limit && html("button", { "data-key": "more", onclick }, _("Show older events")),
    );
  }

  return {
    node: html("section", { class: "events" }, html("h2", {}, _("What has happened")), list),
    show(latest) {
      events = latest;
      draw();
    },
  };
}
