// Each camera's picture quality, beside its reference.

import { askDevice } from "./api.js";
import { html, named, show } from "./dom.js";
import { UNKNOWN, amount } from "./format.js";
import { showLive } from "./live.js";
import { figure } from "./picture.js";
import { _, whyNot } from "./words.js";

const FIGURES = {
  sharpness: _("Sharpness"),
  sharpness_across: _("Sharpness sideways"),
  sharpness_down: _("Sharpness up and down"),
  sharpness_left: _("Sharpness of the left half"),
  sharpness_right: _("Sharpness of the right half"),
  sharpness_top: _("Sharpness of the top half"),
  sharpness_bottom: _("Sharpness of the bottom half"),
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
  const heads = [_("Picture"), _("Latest"), _("Reference"), _("Allowed")].map((head) => html("th", { scope: "col" }, head));
  const keys = new Set([...Object.keys(FIGURES).filter((key) => key in figures), ...Object.keys(figures)]);
  const rows = [...keys].map((key) => figureRow(key, figures[key]));
  return html("table", { class: isStale && "stale" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, rows));
}

export function camerasPanel(name, leaving) {
  const [cameras, pictures] = [html("div", { class: "halves" }), html("div", { class: "halves" })];
  const close = html("button", { class: "dismiss", hidden: true, onclick: () => begin(false) }, _("Close"));
  let [showing, product] = [new AbortController(), undefined];

  /** Ends what is shown. Gives the signal that ends what is shown next. */
  function begin(isOpen = true) {
    showing.abort();
    showing = new AbortController();
    pictures.replaceChildren();
    close.hidden = !isOpen;
    return AbortSignal.any([showing.signal, leaving]);
  }

  /** Where no frame can be had now, the last one that the picture check objected to is shown. */
  async function compare(camera, hasLivePicture) {
    const signal = begin();
    show(pictures, _("Waiting for the device…"));
    const ask = (kind) => askDevice("picture", { name, camera, kind }).catch((error) => ({ message: whyNot(error) }));
    const shown = ({ picture, message }, title) =>
      picture ? figure({ ...picture, detections: [] }, title, picture.product && [_("Product"), " ", named(picture.product)]) : html("p", {}, title, ": ", message);
    const [live, reference] = await Promise.all([hasLivePicture && ask("live"), ask("reference")]);
    const latest = live.picture ? shown(live, _("Camera {camera}, latest picture", { camera })) : shown(await ask("drift"), _("Camera {camera}, at its last picture fault", { camera }));
    if (!signal.aborted) pictures.replaceChildren(latest, shown(reference, _("Camera {camera}, reference", { camera })));
  }

  function cameraBlock(camera, line) {
    const hasReference = Object.keys(camera.figures).length > 0;
    const button = (label, onclick) => html("button", { onclick }, label);
    return html(
      "div",
      { class: "camera", "data-key": camera.name },
      html("div", { class: "heading" }, html("h3", {}, _("Camera {camera}", { camera: camera.name })), camera.model && html("small", {}, _("Model"), " ", named(camera.model))),
      camera.state === "not_inspecting" && html("p", { class: "refused" }, "✕ ", camera.because ? _("Not inspecting: {because}.", camera) : _("Not inspecting")),
      hasReference ? table(camera.figures, line.stale) : html("p", { class: "quiet" }, _("There are no figures to compare with a reference picture.")),
      html(
        "div",
        { class: "controls" },
        hasReference && line.lookups.includes("picture") && button(_("Compare with the reference picture"), () => compare(camera.name, line.has_live_picture)),
        line.has_live_picture && button(_("Live picture, for focusing"), () => showLive(pictures, name, camera.name, begin())),
      ),
    );
  }

  return {
    node: html("section", { class: "cameras" }, html("h2", {}, _("Picture quality")), cameras, pictures, close),
    show(line) {
      if (line.product !== product) begin(false); // Each product has a reference of its own.
      product = line.product;
      show(cameras, line.cameras.map((camera) => cameraBlock(camera, line)));
    },
  };
}
