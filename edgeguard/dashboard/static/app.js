import { repeat } from "./api.js";
import { deviceView } from "./device.js";
import { html, show } from "./dom.js";
import { fleetView } from "./fleet.js";
import { moment } from "./format.js";

const REFRESH_MS = 500;
const [main, banners, pulse] = ["main", "#banners", "#pulse"].map((each) => document.querySelector(each));
let leaving = new AbortController();
let lastLiveS = null;

function showLiveness(outage, troubles = []) {
  const since = lastLiveS ? ` What you see is from ${moment(lastLiveS)}.` : "";
  document.body.classList.toggle("cut-off", Boolean(outage));
  if (outage) document.title = "Not live · edgeguard";
  show(pulse, outage ? "Not live" : `Live ${moment(lastLiveS)}`);
  show(
    banners,
    outage ? html("p", { class: "banner outage" }, `⊘ Not live: ${outage}.${since}`) : null,
    troubles.map((trouble) => html("p", { class: "banner" }, `! ${trouble}`)),
  );
}

function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const name = new URLSearchParams(location.hash.slice(1)).get("device");
  const view = name === null ? fleetView() : deviceView(name, signal);
  main.replaceChildren(view.node);
  scrollTo(0, 0);
  const refresh = async () => {
    try {
      const answer = await view.fetch();
      if (signal.aborted) return;
      view.show(answer);
      if (!answer.broker_trouble) lastLiveS = answer.now_s;
      showLiveness(answer.broker_trouble && `the broker ${answer.broker_trouble}`, answer.troubles);
    } catch (error) {
      if (!signal.aborted) showLiveness(error.status ? error.message.replace(/\.$/, "") : "the dashboard does not answer");
    }
  };
  repeat(refresh, REFRESH_MS, signal);
}

addEventListener("hashchange", route);
route();
