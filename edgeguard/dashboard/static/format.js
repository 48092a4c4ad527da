import { html } from "./dom.js";

// Worst first. Each has a sign and a word, so that none depends on its colour.
export const CONDITIONS = {
  not_inspecting: ["✕", "Not inspecting"],
  offline: ["⊘", "Offline"],
  silent: ["?", "Silent"],
  unreadable: ["?", "Unreadable"],
  degraded: ["▼", "Degraded"],
  warning: ["!", "Warning"],
  starting: ["…", "Starting"],
  idle: ["‖", "Idle"],
  healthy: ["✓", "Healthy"],
};

export function badge(condition, count) {
  const [sign, word] = CONDITIONS[condition];
  const text = count === undefined ? word : `${count} ${word.toLowerCase()}`;
  return html("span", { class: `badge ${condition}` }, html("span", { "aria-hidden": "true" }, sign), text);
}

const UNKNOWN = "–";
const digits = (value) => (Math.abs(value) >= 100 ? value.toFixed(0) : String(Number(value.toPrecision(3))));

export const amount = (value, unit = "") => (value == null ? UNKNOWN : `${digits(value)}${unit}`);
export const fixed = (value, unit = "") => (value == null ? UNKNOWN : value.toFixed(value < 100 ? 1 : 0) + unit);
export const size = (bytes) => (bytes >= 1e9 ? amount(bytes / 1e9, " GB") : amount(bytes && bytes / 1e6, " MB"));

export function duration(seconds) {
  const [scale, unit] = seconds >= 172800 ? [86400, "days"] : seconds >= 7200 ? [3600, "h"] : seconds >= 90 ? [60, "min"] : [1, "s"];
  return `${Math.max(0, Math.round(seconds / scale))} ${unit}`;
}

const clockFormat = (options) => new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...options });
const [MINUTES, SECONDS, DATED] = [{}, { second: "2-digit" }, { month: "short", day: "numeric" }].map(clockFormat);

export const clock = (unixS) => MINUTES.format(unixS * 1000);

export function moment(unixS) {
  const isToday = new Date(unixS * 1000).toDateString() === new Date().toDateString();
  return (isToday ? SECONDS : DATED).format(unixS * 1000);
}
