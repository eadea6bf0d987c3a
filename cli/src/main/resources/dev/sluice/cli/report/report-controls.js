// The mouse, touch, the keys and the buttons.

const DRAG_PIXELS = 4;
const TOUCH_DRAG_PIXELS = 12;

let drag = null;

/** Returns the dragged box. It spans a whole axis along which the pointer hardly moved. */
function draggedBox(canvas, to) {
  const extent = (from, end, whole, moved) =>
    moved ? [Math.min(from, end), Math.max(from, end) + 1] : [0, whole];
  const wide = Math.abs(to.x - drag.x) > drag.slack;
  const tall = canvas.id === 'blocks' && Math.abs(to.y - drag.y) > drag.slack;
  const [x0, x1] = extent(drag.x, to.x, plotWidth(canvas), wide);
  const [y0, y1] = extent(drag.y, to.y, plotHeight(canvas), tall);
  return wide || tall ? {x0, x1, y0, y1} : null;
}

function dragTo(canvas, to) {
  if (drag.pans) {
    const dx = (drag.x - to.x) / plotWidth(canvas);
    const dy = canvas.id === 'blocks' ? (to.y - drag.y) / plotHeight(canvas) : 0;
    pan(dx);
    showAddresses(dy, 1 + dy);
    Object.assign(drag, to);
    return;
  }
  const box = draggedBox(canvas, to);
  if (!box) return;
  const {x0, x1, y0, y1} = box;
  place('selection', {left: to.left + x0, top: to.top + y0, width: x1 - x0, height: y1 - y0});
}

function drop(canvas, pointer) {
  const box = draggedBox(canvas, pixelAt(canvas, pointer));
  if (box) {
    rememberView();
    showColumns(box.x0 / plotWidth(canvas), box.x1 / plotWidth(canvas));
    showAddresses(1 - box.y1 / plotHeight(canvas), 1 - box.y0 / plotHeight(canvas));
  } else {
    const x = columnAt(canvas, pointer);
    choose({event: columns.event[x], nanos: columns.momentNanos[x]});
  }
}

function endDrag() {
  drag = null;
  byId('selection').hidden = true;
}

/** A plain turn of the wheel is the page's. A pinch on a trackpad comes as Ctrl and the wheel. */
function turnWheel(canvas, wheel) {
  const pixels = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (wheel.ctrlKey || wheel.metaKey) {
    widerViews.length = 0;
    zoom(pixelAt(canvas, wheel).x / plotWidth(canvas), 2 ** ((wheel.deltaY * pixels) / 250));
  } else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY) && view.to - view.from < axisEnd()) {
    pan((wheel.deltaX * pixels) / plotWidth(canvas));
  } else {
    return;
  }
  wheel.preventDefault();
}

for (const canvas of document.querySelectorAll('canvas')) {
  canvas.onpointerdown = pointer => {
    if (pointer.button !== 0) return;
    canvas.setPointerCapture(pointer.pointerId);
    const slack = pointer.pointerType === 'touch' ? TOUCH_DRAG_PIXELS : DRAG_PIXELS;
    drag = {...pixelAt(canvas, pointer), pans: pointer.shiftKey, slack};
  };
  canvas.onpointermove = pointer => {
    pointAt(drag ? null : canvas, pointer);
    if (drag) dragTo(canvas, pixelAt(canvas, pointer));
  };
  canvas.onpointerup = pointer => {
    if (drag && !drag.pans) drop(canvas, pointer);
    endDrag();
    pointAt(canvas, pointer);
  };
  // A finger leaves as it lifts, so its tooltip stays until the next touch or scroll.
  canvas.onpointerleave = pointer => {
    if (pointer.pointerType !== 'touch') pointAt(null);
  };
  canvas.onpointercancel = endDrag;
  canvas.ondblclick = reset;
  canvas.addEventListener('wheel', wheel => turnWheel(canvas, wheel), {passive: false});
}
for (const type of ['pointerdown', 'scroll']) addEventListener(type, () => pointAt(null));

const buttons = {
  'zoom-in': zoomIn,
  'zoom-out': zoomOut,
  'earlier': () => pan(-0.2),
  'later': () => pan(0.2),
  'reset': reset,
  'peak': () => goTo(device.peakEvent),
  'more-refusals': () => listRefusals(MORE_REFUSALS).querySelector('a').focus(),
};
for (const [id, action] of Object.entries(buttons)) byId(id).onclick = action;

const keys = new Map([
  ['+', zoomIn],
  ['=', zoomIn],
  ['-', zoomOut],
  ['ArrowLeft', buttons.earlier],
  ['ArrowRight', buttons.later],
  [',', () => goTo(view.moment.event - 1)],
  ['.', () => goTo(view.moment.event + 1)],
  ['0', reset],
]);
addEventListener('keydown', press => {
  if (!keys.has(press.key) || press.ctrlKey || press.metaKey || press.altKey) return;
  if (press.target instanceof HTMLSelectElement && press.key.startsWith('Arrow')) return;
  press.preventDefault();
  keys.get(press.key)();
});

byId('device').onchange = () => showDevice(byId('device').selectedIndex);
byId('axis').onchange = () => changeAxis(byId('axis').value === 'time');
byId('grouping').onchange = () => {
  regroup();
  choose(view.moment);
};
addEventListener('hashchange', followAddress);
matchMedia('(prefers-color-scheme: dark)').onchange = redraw;
new ResizeObserver(redraw).observe(byId('usage'));

