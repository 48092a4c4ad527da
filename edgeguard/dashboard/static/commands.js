// The buttons. The dashboard says which of them apply to a line as it is now.

import { askDevice } from "./api.js";
import { html, named, show } from "./dom.js";
import { evidence } from "./events.js";
import { UNKNOWN, duration, minute, moment } from "./format.js";
import { drawn } from "./picture.js";
import { _ } from "./words.js";

// `effect` is shown before the command is sent. A button that only looks has none.
const BUTTONS = {
  select_product: { label: _("Change product"), asks: ["product"], effect: _("No part is inspected until the new product has loaded.") },
  snapshot: { label: _("Show the camera's picture"), asks: ["camera"] },
  line_stopped: { label: _("The line has stopped"), effect: _("Camera alarms wait until you say that the line runs again.") },
  line_running: { label: _("The line runs again"), effect: _("Camera alarms are raised again.") },
  maintenance: { label: _("Start maintenance"), asks: ["for"], effect: _("For this time, edgeguard does not correct the cameras' settings.") },
  end_maintenance: { label: _("End maintenance"), action: "line_running", effect: _("edgeguard corrects the cameras' settings again.") },
  hold_model: { label: _("Keep one model"), asks: ["model", "for"], effect: _("For this time, edgeguard does not change the model.") },
  release_model: { label: _("Let edgeguard choose the model"), effect: _("edgeguard changes the model again when it needs to.") },
  restart_worker: { label: _("Restart the model"), effect: _("A fresh copy of the model takes over when it is ready.") },
  profile: { label: _("Measure time and memory") },
  reset_baseline: { label: _("Learn what is normal again"), effect: _("edgeguard forgets the usual speed and memory, and learns them again.") },
  rollback: { label: _("Go back to the earlier settings"), effect: _("The settings that ran before these are used again.") },
};
export const FOR_OPERATORS = ["select_product", "snapshot", "line_stopped", "maintenance"];
export const FOR_ENGINEERS = ["hold_model", "restart_worker", "profile", "reset_baseline", "rollback"];
const FIELDS = { product: _("Product"), camera: _("Camera"), model: _("Model"), for: _("For how long") };

function choices(field, { status, models_to_hold: models }) {
  if (field === "for") return [10, 30, 60, 240, 480].map((minutes) => html("option", { value: `${minutes}m`, selected: minutes === 30 }, duration(minutes * 60)));
  const names = { product: status.products, camera: Object.keys(status.cameras), model: models }[field];
  return names.map((value) => html("option", { value, translate: "no" }, value));
}

function snapshot(picture) {
  const values = { camera: picture.camera, frame: picture.seq ?? UNKNOWN, count: picture.detections?.length };
  const caption = picture.detections === null ? _("Camera {camera}, frame {frame}: not inspected", values) : _("Camera {camera}, frame {frame}: {count} found", values);
  return html("figure", { class: "snapshot" }, drawn(picture, caption), html("figcaption", {}, caption));
}

/** What an operator has declared, until when, and the button that ends it. */
function declared(line) {
  const until = (untilS) => untilS != null && _("It ends at {time}, in {duration}.", { time: minute(untilS), duration: duration(untilS - line.now_s) });
  return [
    line.declared.stopped && ["line_running", _("Someone has said that the line is stopped.")],
    line.declared.maintenance && ["end_maintenance", _("The line is in maintenance."), " ", until(line.declared.maintenance_until_s)],
    line.declared.held && ["release_model", _("Someone has told edgeguard to keep the model {model}.", { model: line.declared.held_models.join(", ") || UNKNOWN }), " ", until(line.declared.held_until_s)],
  ].filter(Boolean);
}

export function commandPanel(name, kinds) {
  const [notices, buttons, question] = [html("div"), html("div", { class: "controls" }), html("div")];
  const outcome = html("div", { class: "outcome", role: "status" });
  let [line, isBusy, askedKind] = [null, false, null];

  function closeQuestion() {
    askedKind = null;
    question.replaceChildren();
  }

  async function send(command) {
    isBusy = true;
    closeQuestion();
    outcome.replaceChildren(html("p", {}, _("Waiting for the device…")));
    const unanswered = _("The dashboard did not answer. The events show whether the device acted.");
    const reply = await askDevice("command", { name }, command).catch((error) => ({ message: error.status ? error.message : unanswered }));
    isBusy = false;
    const said = html("p", { class: reply.ok ? "ok" : "refused" }, `${reply.ok ? "✓" : "✕"} ${moment(Date.now() / 1000)} ${reply.message}`);
    outcome.replaceChildren(said, reply.snapshot ? snapshot(reply.snapshot) : evidence(reply.data ?? {}));
  }

  function ask(kind) {
    const { label, asks = [], effect, action = kind } = BUTTONS[kind];
    if (isBusy) return;
    if (!effect && asks.every((field) => choices(field, line).length < 2)) return send({ action });
    const onsubmit = (event) => {
      event.preventDefault();
      send({ action, ...Object.fromEntries(new FormData(event.target)) });
    };
    const fields = asks.map((field) => html("label", {}, FIELDS[field], html("select", { name: field }, choices(field, line))));
    const form = html(
      "form",
      { class: "controls question", onsubmit },
      html("p", {}, html("strong", {}, named(name), ": ", label), html("br"), effect),
      fields,
      html("button", { class: "go" }, _("Confirm")),
      html("button", { type: "button", onclick: closeQuestion }, _("Cancel")),
    );
    askedKind = kind;
    question.replaceChildren(form);
    form.elements[0].focus();
  }

  const button = (kind) => line.offered.includes(kind) && html("button", { "data-key": kind, onclick: () => ask(kind) }, BUTTONS[kind].label);
  const howToEnd = (kind) =>
    button(kind) || html("p", {}, _("To end it now, run this on the device:"), " ", html("code", { translate: "no" }, `edgeguard ctl CONFIG ${BUTTONS[kind].action ?? kind}`));

  return {
    node: html("div", { class: "commands" }, notices, buttons, question, outcome),
    show(latest) {
      line = latest;
      if (askedKind && !line.offered.includes(askedKind)) closeQuestion();
      const standing = kinds === FOR_OPERATORS ? declared(line) : [];
      show(notices, standing.map(([kind, ...words]) => html("div", { class: "controls declared", "data-key": kind }, html("p", {}, words), howToEnd(kind))));
      show(buttons, kinds.map(button));
    },
  };
}
