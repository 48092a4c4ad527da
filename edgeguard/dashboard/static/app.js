import { LANGUAGES, language, repeat } from "./api.js";
import { html, show } from "./dom.js";
import { fleetView } from "./fleet.js";
import { moment } from "./format.js";
import { lineView } from "./line.js";
import { _, whyNot } from "./words.js";

const REFRESH_MS = 500;
const [main, banners, pulse] = ["main", "#banners", "#pulse"].map((each) => document.querySelector(each));
let leaving = new AbortController();
let lastLiveS = null;

function showLiveness(outage, troubles = []) {
  const since = lastLiveS && _("The last news is from {time}.", { time: moment(lastLiveS) });
  document.body.classList.toggle("cut-off", Boolean(outage));
  if (outage) document.title = _("Not live") + " · edgeguard";
  show(pulse, outage ? _("Not live") : _("Live {time}", { time: moment(lastLiveS) }));
  show(
    banners,
    outage && html("p", { class: "banner outage" }, "⊘ ", _("Not live."), ` ${outage} `, since),
    troubles.map((trouble) => html("p", { class: "banner" }, `! ${trouble}`)),
  );
}

function showLanguages() {
  document.documentElement.lang = language;
  const choose = (tag) => () => {
    localStorage.setItem("language", tag);
    location.reload();
  };
  const others = Object.entries(LANGUAGES).filter(([tag]) => tag !== language);
  show(document.querySelector("#language"), others.map(([tag, name]) => html("button", { lang: tag, translate: "no", onclick: choose(tag) }, name)));
  const origin = _("This translation was made by a language model. Where it is unclear, read the English.");
  show(document.querySelector("footer"), language !== "en" && origin);
}

function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const asked = new URLSearchParams(location.hash.slice(1));
  const view = asked.has("device") ? lineView(asked.get("device"), asked.get("part"), signal) : fleetView(asked);
  main.replaceChildren(view.node);
  scrollTo(0, 0);
  const refresh = async () => {
    try {
      const answer = await view.fetch();
      if (signal.aborted) return;
      view.show(answer);
      if (!answer.broker_trouble) lastLiveS = answer.now_s;
      showLiveness(answer.broker_trouble, answer.troubles);
    } catch (error) {
      if (!signal.aborted) showLiveness(whyNot(error));
    }
  };
  repeat(refresh, REFRESH_MS, signal);
}

history.scrollRestoration = "manual"; // The list comes too late for the browser to do it.
addEventListener("hashchange", route);
showLanguages();
route();
