// Moving through time by mouse, finger and keyboard.

const SMALLEST_DRAG_PX = 8;

/** `point` gets the cursor's place from 0 to 1, or undefined when it leaves. A `picker` may claim a drag. */
export function steer(root, view, point, picker) {
  const [lanes, surface, selection] = [".lanes", ".surface", ".selection"].map((each) => root.querySelector(each));
  const moves = { earlier: () => view.pan(-0.5), later: () => view.pan(0.5), in: () => view.zoom(0.5), out: () => view.zoom(2) };
  const keys = { ArrowLeft: moves.earlier, ArrowRight: moves.later, "+": moves.in, "=": moves.in, "-": moves.out, Home: () => view.show() };
  if (picker) Object.assign(keys, { "[": () => picker.begin(view.at(cursor ?? 0)), "]": () => picker.end(view.at(cursor ?? 1)) });
  const place = ({ clientX }) => {
    const { left, width } = surface.getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1);
  };
  let start, picking, cursor, wheeledAt = -Infinity;
  const moveCursor = (to) => point((cursor = to));

  root.addEventListener("click", ({ target }) => {
    const { last, move } = target.closest("button")?.dataset ?? {};
    if (last) view.show({ last });
    moves[move]?.();
  });
  lanes.addEventListener("pointerdown", (event) => {
    if (event.button || !event.target.closest(".track") || event.target.closest("a, button")) return;
    [start, picking] = [place(event), picker?.claims(event)];
    moveCursor(start);
  });
  lanes.addEventListener("pointermove", (event) => {
    const dragging = start !== undefined;
    moveCursor(dragging || event.target.closest(".track") ? place(event) : undefined);
    selection.hidden = !dragging || Math.abs(cursor - start) * surface.clientWidth < SMALLEST_DRAG_PX;
    if (selection.hidden) return;
    lanes.setPointerCapture(event.pointerId);
    Object.assign(selection.style, { left: `${100 * Math.min(start, cursor)}%`, width: `${100 * Math.abs(cursor - start)}%` });
  });
  for (const kind of ["pointerup", "pointercancel", "pointerleave"]) {
    lanes.addEventListener(kind, (event) => {
      if (kind === "pointerup" && !selection.hidden) (picking ? picker : view).between(view.at(Math.min(start, cursor)), view.at(Math.max(start, cursor)));
      [start, selection.hidden] = [undefined, true];
      // After a tap the cursor stays, since a finger cannot hover.
      if (kind === "pointercancel" || (kind === "pointerleave" && event.pointerType === "mouse")) moveCursor();
    });
  }
  lanes.addEventListener("blur", () => moveCursor());
  lanes.addEventListener("dblclick", (event) => view.zoom(3, place(event)));
  lanes.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return; // which a pinch on a touchpad sets too
    event.preventDefault();
    if (event.timeStamp - wheeledAt < 150) return;
    view.zoom(event.deltaY > 0 ? 1.5 : 1 / 1.5, place(event), event.timeStamp - wheeledAt < 1000);
    wheeledAt = event.timeStamp;
  }, { passive: false });
  lanes.addEventListener("keydown", (event) => {
    // Many keyboards need AltGr or Option for a bracket.
    const modified = event.metaKey || ((event.ctrlKey || event.altKey) && !(event.altKey && "[]".includes(event.key)));
    if (modified || !keys[event.key]) return;
    event.preventDefault();
    const step = event.shiftKey && { ArrowLeft: -0.01, ArrowRight: 0.01 }[event.key];
    if (step) moveCursor(Math.min(Math.max((cursor ?? 1) + step, 0), 1));
    else keys[event.key]();
  });
}
