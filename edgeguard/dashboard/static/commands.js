import { request } from "./api.js";
import { html, show, svg } from "./dom.js";
import { evidence } from "./events.js";
import { moment } from "./format.js";

// The button's label, and the arguments to ask for. Only a look at the device goes without a question.
const ACTIONS = {
  snapshot: { label: "Snapshot", asks: ["camera"], harmless: true },
  profile: { label: "Profile", harmless: true },
  restart_worker: { label: "Restart worker" },
  hold_model: { label: "Hold model", asks: ["model", "for"] },
  release_model: { label: "Release model" },
  line_stopped: { label: "Line stopped" },
  line_running: { label: "Line running" },
  maintenance: { label: "Maintenance", asks: ["for"] },
  reset_baseline: { label: "Reset baseline" },
  rollback: { label: "Roll back config" },
};
const DURATIONS = ["30m", "10m", "1h", "4h", "8h"];
const GIVE_UP_AFTER_MS = 35000;

/** Boxes are in pinned pixels, whatever the picture's own size. */
function picture({ camera, seq, width, height, jpeg_base64: jpeg, detections }) {
  const fontSize = width / 36;
  const boxes = (detections ?? []).map(({ label, score, box: [x1, y1, x2, y2] }) => [
    svg("rect", { x: x1, y: y1, width: Math.max(0, x2 - x1), height: Math.max(0, y2 - y1) }),
    svg("text", { x: x1, y: Math.max(fontSize, y1 - fontSize / 3), "font-size": fontSize }, `${label} ${score.toFixed(2)}`),
  ]);
  const image = svg("image", { href: `data:image/jpeg;base64,${jpeg}`, width, height, preserveAspectRatio: "none" });
  const found = detections === null ? "not inspected" : `${detections.length} found`;
  return html(
    "figure",
    { class: "snapshot" },
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Snapshot" }, image, boxes),
    html("figcaption", {}, `Camera ${camera}, frame ${seq ?? "–"}: ${found}`),
  );
}

async function send(name, command) {
  const options = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(command),
    signal: AbortSignal.timeout(GIVE_UP_AFTER_MS),
  };
  try {
    return await (await request("command", { name }, options)).json();
  } catch (error) {
    return { ok: false, message: error.status ? error.message : "The dashboard did not answer. The events show whether the device acted." };
  }
}

export function commandPanel(name) {
  const buttons = html("fieldset", { class: "controls" });
  const [question, outcome] = [html("div"), html("div", { class: "outcome", role: "status" })];
  let [status, offered, isBusy] = [null, null, false];

  async function carryOut(command) {
    isBusy = buttons.disabled = true;
    question.replaceChildren();
    outcome.replaceChildren(html("p", {}, "Waiting for the device…"));
    const reply = await send(name, command);
    isBusy = false;
    const line = html("p", { class: reply.ok ? "ok" : "refused" }, `${reply.ok ? "✓" : "✕"} ${moment(Date.now() / 1000)} ${reply.message}`);
    outcome.replaceChildren(line, reply.snapshot ? picture(reply.snapshot) : evidence(reply.data ?? {}));
  }

  function ask(action) {
    const { label, asks = [], harmless } = ACTIONS[action];
    const choices = { camera: Object.keys(status.cameras), model: status.models, for: DURATIONS };
    if (harmless && asks.every((key) => choices[key].length < 2)) return carryOut({ action });
    const onsubmit = (event) => {
      event.preventDefault();
      carryOut({ action, ...Object.fromEntries(new FormData(event.target)) });
    };
    const fields = asks.map((key) => html("label", {}, key, html("select", { name: key }, choices[key].map((value) => html("option", { value }, value)))));
    const cancel = html("button", { type: "button", onclick: () => question.replaceChildren() }, "Cancel");
    const words = html("strong", {}, `${label} on `, html("bdi", {}, name), "?");
    question.replaceChildren(html("form", { class: "controls question", onsubmit }, words, fields, html("button", { class: "go" }, "Send"), cancel));
  }

  return {
    node: html("section", { class: "commands" }, buttons, question, outcome),
    show(device) {
      status = device.status;
      buttons.disabled = isBusy || Boolean(device.broker_trouble) || device.condition === "offline";
      const actions = Object.keys(ACTIONS).filter((action) => device.buttons && status?.commands.includes(action));
      if (String(actions) === offered) return;
      offered = String(actions);
      buttons.replaceChildren(...actions.map((action) => html("button", { onclick: () => ask(action) }, ACTIONS[action].label)));
      if (device.buttons && !offered) show(buttons, html("p", { class: "quiet" }, "This device accepts no commands just now."));
    },
  };
}
