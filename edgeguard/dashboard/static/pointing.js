// A list must not move while someone aims at it.

const MOUSE_RESTS_MS = 20000; // After this, the mouse was only left lying there.
const TOUCH_RESTS_MS = 3000;

/** Gives a function that says whether someone is pointing at `list`. */
export function watchPointer(list) {
  let untilMs = 0;
  const point = ({ pointerType }) => {
    untilMs = performance.now() + (pointerType === "touch" ? TOUCH_RESTS_MS : MOUSE_RESTS_MS);
  };
  list.addEventListener("pointermove", point);
  list.addEventListener("pointerdown", point);
  list.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType !== "touch") untilMs = 0;
  });
  return () => performance.now() < untilMs;
}
