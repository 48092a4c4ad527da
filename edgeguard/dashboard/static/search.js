// Looks for a part on every line, for a reader who has only its id.

import { askDevice } from "./api.js";
import { html, named, show } from "./dom.js";
import { described } from "./parts.js";
import { _, whyNot } from "./words.js";

function hit(part, partId) {
  const href = `#${new URLSearchParams({ device: part.line, part: partId })}`;
  return html("a", { class: "hit", href }, named(part.line, { class: "name" }), described(part));
}

export function partSearch() {
  const [offer, results] = [html("div"), html("div", { role: "status" })];
  let typed = "";

  async function search() {
    const partId = typed;
    if (!partId) return;
    results.replaceChildren(html("p", { class: "quiet" }, _("Waiting for the device…")));
    const answer = await askDevice("part", { part_id: partId }).catch((error) => ({ message: whyNot(error) }));
    if (partId !== typed) return;
    const { parts, message, lines_not_searched: count } = answer;
    const notes = [message, parts?.length === 0 && _("This part was not found."), count > 0 && _("Lines that could not be searched: {count}.", { count })];
    results.replaceChildren(...(parts ?? []).map((part) => hit(part, partId)), ...notes.filter(Boolean).map((note) => html("p", {}, note)));
  }

  return {
    node: html("div", { class: "part-search" }, offer, results),
    search,
    follow(text) {
      if (text !== typed) results.replaceChildren();
      typed = text;
      show(offer, typed && html("button", { onclick: search }, _("Look for the part {id} on all lines", { id: typed })));
    },
  };
}
