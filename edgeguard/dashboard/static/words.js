// The page's own text in the reader's language. The dashboard translates what devices say.

import { get } from "./api.js";

const translations = await get("words").catch(() => ({}));

/** Give the English as a literal, outside any template string, so that Babel finds it. */
export function _(english, values = {}) {
  return (translations[english] ?? english).replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

export const whyNot = (error) => (error.status ? error.message : _("The dashboard does not answer."));
