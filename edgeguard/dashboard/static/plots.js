// What the device view plots.

import { amount, duration, size } from "./format.js";
import { drawingWidth, plot } from "./plot.js";

const FORECAST_SHARE = 0.3; // of the time shown

/** The device's own growth rate, carried on from its latest reading. */
function forecast(past, points, configuredLimit) {
  const last = points.findLast(([, bytes]) => bytes !== null);
  if (!past.growth || !last) return null;
  const [[fromS, bytes], perS] = [last, past.growth.rate_bytes_per_hour / 3600];
  const limit = past.growth.limit_bytes ?? configuredLimit;
  const leftS = limit == null ? Infinity : Math.max(0, (limit - bytes) / perS);
  const aheadS = Math.min(leftS, (past.until_s - past.since_s) * FORECAST_SHARE);
  return {
    name: limit == null ? `forecast: +${size(perS * 3600)} an hour` : `forecast: ${size(limit)} in ${duration(leftS)}`,
    style: "forecast",
    points: [last, [fromS + aheadS, bytes + perS * aheadS]],
  };
}

export function plots(past, metrics, pixels) {
  const line = (name, key, style) => {
    const column = past.series.indexOf(key);
    return { name, style, points: past.samples.map((sample) => [sample[0], sample[column]]) };
  };
  const memory = line("worker", "rss_bytes", "main");
  const ahead = forecast(past, memory.points, metrics.rss_limit_bytes);
  return [
    {
      title: "Latency",
      format: (ms) => amount(ms, " ms"),
      limit: metrics.latency_limit_ms,
      lines: [line("P50", "latency_p50_ms", "thin"), line("P95", "latency_p95_ms", "main"), line("P99", "latency_p99_ms", "dotted")],
    },
    {
      title: "Frames a second",
      format: amount,
      lines: [line("inspected", "inspected_fps", "main"), line("captured", "captured_fps", "dotted")],
    },
    {
      title: "Memory",
      format: (bytes) => (bytes ? size(bytes) : "0"),
      limit: metrics.rss_limit_bytes,
      lines: ahead ? [memory, ahead] : [memory],
      untilS: ahead && Math.max(past.until_s, ahead.points[1][0]),
    },
    { title: "GPU", format: (percent) => amount(percent, " %"), top: 100, lines: [line("load", "gpu_percent", "main")] },
  ].map((chart) => plot(chart, past, drawingWidth(pixels)));
}
