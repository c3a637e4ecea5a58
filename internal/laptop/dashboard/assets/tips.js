// Shows what lies under the pointer in a chart. The table beside each chart serves the keyboard.

const GAP = 14;

/** @param {HTMLElement} tip */
export function showTipsIn(tip) {
  /** @param {PointerEvent} event */
  const follow = (event) => {
    const text = event.target instanceof SVGElement ? event.target.dataset.tip : undefined;
    tip.hidden = !text;
    if (!text) return;
    tip.textContent = text;
    const left = Math.min(event.clientX + GAP, document.documentElement.clientWidth - tip.offsetWidth - 4);
    const above = event.clientY - GAP - tip.offsetHeight;
    tip.style.translate = `${Math.max(left, 0)}px ${above < 0 ? event.clientY + GAP : above}px`;
  };
  const hide = () => {
    tip.hidden = true;
  };
  addEventListener("pointermove", follow);
  addEventListener("pointerdown", follow);
  addEventListener("scroll", hide);
  addEventListener("keydown", hide);
}
