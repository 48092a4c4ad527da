const ANSWER_WITHIN_MS = 4000;

export async function request(path, query, options = {}) {
  // Not relative to the document, whose address may hold a login, which fetch refuses.
  const url = `${location.origin}${location.pathname.replace(/[^/]*$/, "")}api/${path}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(ANSWER_WITHIN_MS), ...options });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const get = async (path, query) => (await request(path, query)).json();

/** Calls `work` again and again, never two at once, until the signal ends it. */
export async function repeat(work, pauseMs, signal) {
  while (!signal.aborted) {
    await work();
    await new Promise((resume) => setTimeout(resume, pauseMs));
  }
}
