// A frame with what was found on it.

import { svg } from "./dom.js";

const ruler = document.createElement("canvas").getContext("2d");

/** A label stays inside the picture, whichever edge its box touches. */
function label(text, [left, top], fontSize, { width, height }) {
  ruler.font = `700 100px ${getComputedStyle(document.body).fontFamily}`;
  const margin = fontSize / 4;
  const textLength = Math.min((ruler.measureText(text).width * fontSize) / 100, width - 2 * margin);
  const x = Math.max(margin, Math.min(left, width - textLength - margin));
  const y = Math.min(height - 2 * margin, Math.max(fontSize * 1.2, top - fontSize / 3));
  return svg("text", { x, y, "font-size": fontSize, textLength, lengthAdjust: "spacingAndGlyphs", translate: "no" }, text);
}

/** Boxes are in the frame's pixels, whatever the size of the JPEG. A small picture has no room for labels. */
export function drawn(picture, description, { withLabels = true } = {}) {
  const { width, height, jpeg_base64: jpeg, detections } = picture;
  const boxes = (detections ?? []).map(({ label: name, score, box: [x1, y1, x2, y2] }) => [
    svg("rect", { x: x1, y: y1, width: Math.max(0, x2 - x1), height: Math.max(0, y2 - y1) }),
    withLabels && label(`${name} ${score.toFixed(2)}`, [x1, y1], Math.max(width, height) / 36, picture),
  ]);
  const image = svg("image", { href: `data:image/jpeg;base64,${jpeg}`, width, height, preserveAspectRatio: "none" });
  return svg("svg", { class: "picture", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description }, image, boxes);
}
