// Each camera's picture quality, beside its reference.

import { askDevice } from "./api.js";
import { html, named, show } from "./dom.js";
import { UNKNOWN, amount } from "./format.js";
import { drawn } from "./picture.js";
import { _, whyNot } from "./words.js";

const FIGURES = {
  sharpness: _("Sharpness"),
  brightness: _("Brightness"),
  highlights: _("Brightest areas"),
  contrast: _("Contrast"),
  texture: _("Detail"),
  hidden: _("Covered area"),
  shift_x: _("Moved sideways"),
  shift_y: _("Moved up or down"),
};

function figureRow(key, figure) {
  const { value, reference } = figure;
  // A lone limit above the reference is an upper one, as for the covered area.
  const [lowest, highest] = figure.limit > reference ? [null, figure.limit] : [figure.limit, figure.upper_limit];
  // The figures have no unit that an operator knows, so the reference counts as 100%.
  const whole = key === "hidden" ? 1 : reference;
  const written = (number) => (whole && number != null ? `${Math.round((number / whole) * 100)}%` : amount(number));
  const isOutside = value != null && ((lowest != null && value < lowest) || (highest != null && value > highest));
  const allowed = lowest != null && highest != null ? `${written(lowest)} – ${written(highest)}` : lowest != null ? `≥ ${written(lowest)}` : highest != null ? `≤ ${written(highest)}` : UNKNOWN;
  return html(
    "tr",
    { class: isOutside && "outside" },
    html("th", { scope: "row" }, Object.hasOwn(FIGURES, key) ? FIGURES[key] : named(key.replaceAll("_", " "))),
    [(isOutside ? "✕ " : "") + written(value), written(reference), allowed].map((cell) => html("td", {}, cell)),
  );
}

function table(figures, isStale) {
  const heads = [_("Picture"), _("Now"), _("Reference"), _("Allowed")].map((head) => html("th", { scope: "col" }, head));
  const keys = new Set([...Object.keys(FIGURES).filter((key) => key in figures), ...Object.keys(figures)]);
  const rows = [...keys].map((key) => figureRow(key, figures[key]));
  return html("table", { class: isStale && "stale" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, rows));
}

export function camerasPanel(name) {
  const [cameras, pictures] = [html("div", { class: "halves" }), html("div", { class: "halves", role: "status" })];

  /** A fresh picture needs a command. Without one, the picture that the device kept of the last change is shown. */
  async function compare(camera, canSnapshot) {
    pictures.replaceChildren(_("Waiting for the device…"));
    const kept = (kind) => askDevice("picture", { name, camera, kind });
    const figure = async (caption, asking) => {
      const answer = await asking.catch((error) => ({ message: whyNot(error) }));
      const picture = answer.picture ?? answer.snapshot;
      return html("figure", { class: "snapshot" }, picture ? drawn(picture, caption) : html("p", {}, answer.message), html("figcaption", {}, caption));
    };
    const latest = canSnapshot
      ? figure(_("Camera {camera}, now", { camera }), askDevice("command", { name }, { action: "snapshot", camera }))
      : figure(_("Camera {camera}, when its picture last changed", { camera }), kept("drift"));
    pictures.replaceChildren(...(await Promise.all([latest, figure(_("Camera {camera}, reference", { camera }), kept("reference"))])));
  }

  function cameraBlock(camera, line) {
    const hasReference = Object.keys(camera.figures).length > 0;
    const onclick = () => compare(camera.name, line.offered.includes("snapshot"));
    return html(
      "div",
      { class: "camera", "data-key": camera.name },
      html("div", { class: "heading" }, html("h3", {}, _("Camera {camera}", { camera: camera.name })), camera.model && html("small", {}, _("Model"), " ", named(camera.model))),
      camera.state === "not_inspecting" && html("p", { class: "refused" }, "✕ ", camera.because ? _("Not inspecting: {because}.", camera) : _("Not inspecting")),
      hasReference ? table(camera.figures, line.stale) : html("p", { class: "quiet" }, _("There are no figures to compare with a reference picture.")),
      hasReference && line.lookups.includes("picture") && html("button", { onclick }, _("Compare with the reference picture")),
    );
  }

  return {
    node: html("section", { class: "cameras" }, html("h2", {}, _("Picture quality")), cameras, pictures),
    show: (line) => show(cameras, line.cameras.map((camera) => cameraBlock(camera, line))),
  };
}
