// The page: its tables, its tooltip and its controls. Names only ever become text nodes.

const MOST_HOLDERS = 14;
const MOST_LANES = 8;
const DRAG_PIXELS = 4;

const byId = id => document.getElementById(id);
const report = await loadReport(byId('data').textContent).catch(error => {
  byId('summary').textContent = `This page's data cannot be read: ${error.message}`;
  throw error;
});

// The visible range of the shared axis and of addresses, and the event whose holders are listed.
const view = {byTime: report.recorded, from: 0, to: 1, low: 0, high: 1, moment: 0};
let device, groups, colorOfHolder, colorOfLabel;
let columns, owners, lanes, samples; // What the last frame drew, for the tooltip.
let frameIsDue = false;
let drag = null;

function element(name, ...children) {
  const node = document.createElement(name);
  node.append(...children);
  return node;
}
const row = (...cells) => element('tr', ...cells.map(cell => element('td', ...[cell].flat())));
const plural = (count, noun, nouns = noun + 's') =>
  `${formatCount(count)} ${count === 1 ? noun : nouns}`;
const exactBytes = bytes => `${formatBytes(bytes)} (${plural(bytes, 'byte')})`;
const axisEnd = () => (view.byTime ? report.endNanos + 1 : device.events);

function describeEvent(event) {
  if (event >= device.events) return 'the end';
  const step = view.byTime ? (view.to - view.from) / 1000 : device.nanos[event] / 1e4;
  return report.recorded
    ? formatNanos(device.nanos[event], Math.max(step, 1))
    : `event ${formatCount(event)}`;
}

function showFigures() {
  const peak = device.live[device.peakEvent];
  const known = device.peakReserved > 0;
  const limit = device.limit[device.peakEvent];
  const figures = [
    ['Peak live', formatBytes(peak)],
    ['Peak reserved', known ? formatBytes(device.peakReserved) : '\u2013'],
    ['Reserved over live', known && peak > 0 ? (device.peakReserved / peak).toFixed(3) : '\u2013'],
    ...(report.recorded ? [
      ['Limit at the peak', limit > 0 ? formatBytes(limit) : '\u2013'],
      ['Live at the end', formatBytes(device.live.at(-1))],
      ['Refusals', formatCount(device.refusals.event.length)],
    ] : []),
  ];
  byId('figures').replaceChildren(
    ...figures.map(([name, value]) => element('div', element('dt', name), element('dd', value))));
}

function describeResident(sample) {
  const [bytes, pool, heap, files, limit] = ['bytes', 'pool', 'heap', 'files', 'limit']
    .map(name => report.resident[name][sample]);
  return [
    `${formatBytes(bytes)} resident`,
    `host pool ${formatBytes(pool)}`,
    `outside Sluice ${formatBytes(bytes - pool)}`,
    `Java heap up to ${formatBytes(heap)}`,
    `code and files ${formatBytes(files)}`,
    limit > 0 ? `container's limit ${formatBytes(limit)}` : 'no container limit',
  ];
}

function showResident() {
  const {bytes} = report.resident;
  byId('resident-section').hidden = bytes.length === 0;
  if (bytes.length === 0) return;
  const [total, ...parts] = describeResident(bytes.indexOf(largest(bytes)));
  byId('resident-peak').textContent = `At most ${total}: ${parts.join(', ')}.`;
}

function showRoutes() {
  const rows = document.createDocumentFragment();
  for (const {name, kind, nanos, totalBytes, totalNanos} of report.routes) {
    const timing = totalNanos > 0
      ? [formatNanos(totalNanos), String(Number((totalBytes / totalNanos).toPrecision(2)))]
      : ['\u2013', '\u2013'];
    rows.append(row([name, ' ', element('small', kind)], formatCount(nanos.length),
      formatBytes(totalBytes), ...timing));
  }
  byId('routes').replaceChildren(report.routes.length > 0 ? rows : row('None in this trace'));
}

/** Lists the scopes that woke most often on this device. */
function showSleepers() {
  const index = report.devices.indexOf(device);
  const sleepers = report.sleepers.filter(sleeper => sleeper.device === index)
    .sort((a, b) => b.wakes - a.wakes);
  const each = (count, nanos) => [formatCount(count), count > 0 ? formatNanos(nanos / count) : '\u2013'];
  const rest = sleepers.splice(MOST_HOLDERS);
  byId('sleepers-section').hidden = sleepers.length === 0;
  byId('sleepers').replaceChildren(
    ...sleepers.map(({scope, bytes, sleeps, sleepNanos, wakes, wakeNanos}) => row(element('bdi', scope),
      formatBytes(bytes), ...each(sleeps, sleepNanos), ...each(wakes, wakeNanos))),
    ...(rest.length > 0 ? [row(plural(rest.length, 'other'))] : []));
}

/** The largest holders at the peak get colours of their own; the palette then repeats. */
function regroup() {
  groups = groupLabels(report.labels, byId('grouping').value);
  const ranked = holdingsAt(device, device.peakEvent, groups).map(holding => holding.holder);
  const order = new Set([...ranked, ...groups.holderOf]);
  order.delete(0);
  colorOfHolder = new Uint8Array(groups.holders.length).fill(PALETTE.length);
  [...order].forEach((holder, rank) => (colorOfHolder[holder] = rank % PALETTE.length));
  colorOfLabel = Uint8Array.from(groups.holderOf, holder => colorOfHolder[holder]);
}

function holderCell(holder) {
  const {scope, tag} = groups.holders[holder];
  const swatch = Object.assign(element('span'), {className: 'swatch'});
  swatch.style.background = PALETTE[colorOfHolder[holder]] ?? UNLABELLED_COLOR;
  const name = element('bdi', scope || tag || 'unlabelled');
  return scope && tag ? [swatch, name, ' ', element('small', element('bdi', tag))] : [swatch, name];
}

function showHolders(event) {
  view.moment = event;
  const holdings = holdingsAt(device, event, groups);
  const holdingRow = (name, {blocks, bytes}) => row(name, formatCount(blocks), formatBytes(bytes),
    `${((100 * bytes) / device.live[event]).toFixed(1)}%`);
  const rest = holdings.splice(MOST_HOLDERS);
  const rows = holdings.map(holding => holdingRow(holderCell(holding.holder), holding));
  if (rest.length > 0) {
    const sum = field => rest.reduce((total, holding) => total + holding[field], 0);
    rows.push(holdingRow(plural(rest.length, 'other'), {blocks: sum('blocks'), bytes: sum('bytes')}));
  }
  byId('holders').replaceChildren(...(rows.length > 0 ? rows : [row('Nothing is live')]));
  byId('holders-title').textContent = event === device.peakEvent
    ? `Holders at the peak (${describeEvent(event)})`
    : `Holders at ${describeEvent(event)}`;
  redraw();
}

function redraw() {
  if (frameIsDue) return;
  frameIsDue = true;
  requestAnimationFrame(() => {
    frameIsDue = false;
    const index = report.devices.indexOf(device);
    const routes = report.routes.filter(route => route.source === index || route.target === index);
    byId('traffic-section').hidden = routes.length === 0;
    columns = sampleColumns(device, view, report.endNanos, plotWidth(byId('usage')));
    drawUsage(byId('usage'), device, view, columns);
    samples = byId('resident-section').hidden
      ? []
      : drawResident(byId('resident'), report.resident, view, columns);
    owners = drawBlocks(byId('blocks'), device, view, columns, colorOfLabel);
    lanes = routes.length > 0
      ? drawTraffic(byId('traffic'), routes.slice(0, MOST_LANES), view, columns)
      : [];
    document.body.dataset.range = `${view.from} ${view.to}`;
  });
}

/** Returns the range between two fractions of another, kept inside 0 to end and not too small. */
function subrange(from, to, first, last, end) {
  const length = Math.min(Math.max((to - from) * (last - first), 8, end * 1e-12), end);
  const middle = from + ((to - from) * (first + last)) / 2;
  const start = Math.min(Math.max(middle - length / 2, 0), end - length);
  return [start, start + length];
}

function showColumns(first, last) {
  [view.from, view.to] = subrange(view.from, view.to, first, last, axisEnd());
  redraw();
}

function showAddresses(first, last) {
  [view.low, view.high] = subrange(view.low, view.high, first, last, device.top);
  redraw();
}

const zoom = (around, factor) =>
  showColumns(around * (1 - factor), around + (1 - around) * factor);

function reset() {
  Object.assign(view, {from: 0, to: axisEnd(), low: 0, high: device.top});
  showHolders(device.peakEvent);
}

function showDevice() {
  device = report.devices[byId('device').selectedIndex];
  regroup();
  showFigures();
  showSleepers();
  reset();
}

/** What the tooltip says at a pixel of each chart. */
const tips = {
  usage(x) {
    const event = columns.event[x];
    const lines = [describeEvent(event), `Live ${exactBytes(device.live[event])}`];
    if (device.peakReserved > 0) lines.push(`Reserved ${exactBytes(columns.mostReserved[x])}`);
    if (device.limit[event] > 0) lines.push(`Limit ${formatBytes(device.limit[event])}`);
    const [first, end] = refusalsNear(device, columns, x, 3);
    if (end > first) lines.push(`Refused ${exactBytes(device.refusals.bytes[first])}`);
    if (end > first + 1) lines.push(`and ${plural(end - first - 1, 'more request')}`);
    return lines;
  },
  resident: x => (samples[x] >= 0 ? describeResident(samples[x]) : []),
  blocks(x, y) {
    const span = owners.spans[y * columns.width + x];
    const chunk = owners.chunks[y * columns.width + x];
    if (span < 0) return chunk < 0 ? [] : [`Unused in chunk ${chunk}`];
    const {spans} = device;
    const [scope, tag] = report.labels[spans.label[span]];
    return [
      exactBytes(spans.bytes[span]),
      ...(scope ? [`Scope ${scope}`] : []),
      ...(tag && report.recorded ? [`Tag ${tag}`] : []),
      `From ${describeEvent(spans.start[span])} to ${describeEvent(spans.end[span])}`,
      `Chunk ${spans.chunk[span]}, offset ${formatCount(spans.offset[span])}`,
    ];
  },
  traffic(x, y) {
    const lane = lanes[Math.floor(y / LANE_HEIGHT)];
    if (!lane) return [];
    const near = values => values.subarray(Math.max(x - 2, 0), x + 3).reduce((a, b) => a + b, 0);
    return [
      `${lane.route.name}, ${lane.route.kind}`,
      `${plural(near(lane.copies), 'copy', 'copies')} here, ${formatBytes(near(lane.bytes))}`,
    ];
  },
};

/** Returns the pixel of a chart's plot that is nearest to the pointer. */
function pixelAt(canvas, {clientX, clientY}) {
  const box = canvas.getBoundingClientRect();
  const [left, top] = [box.left + MARGIN.left, box.top + MARGIN.top];
  const x = Math.min(Math.max(Math.floor(clientX - left), 0), plotWidth(canvas) - 1);
  const y = Math.min(Math.max(Math.floor(clientY - top), 0), plotHeight(canvas) - 1);
  return {x, y, left, top};
}

function place(id, box) {
  byId(id).hidden = false;
  for (const [side, pixels] of Object.entries(box)) byId(id).style[side] = `${pixels}px`;
}

function hideOverlays() {
  for (const id of ['tip', 'cursor', 'selection']) byId(id).hidden = true;
}

function hover(canvas, pointer) {
  const {x, y, left} = pixelAt(canvas, pointer);
  if (!columns || x >= columns.width) return;
  const top = byId('usage').getBoundingClientRect().top;
  const bottom = byId(lanes.length > 0 ? 'traffic' : 'blocks').getBoundingClientRect().bottom;
  place('cursor', {left: left + x, top, height: bottom - top - MARGIN.bottom});
  const tip = byId('tip');
  tip.textContent = tips[canvas.id](x, y).join('\n');
  tip.hidden = tip.textContent === '';
  if (tip.hidden) return;
  const beside = (at, size, room) => (at + 14 + size < room ? at + 14 : Math.max(at - 14 - size, 0));
  place('tip', {
    left: beside(pointer.clientX, tip.offsetWidth, innerWidth),
    top: beside(pointer.clientY, tip.offsetHeight, innerHeight),
  });
}

/** Returns the dragged box. It spans a whole axis along which the pointer hardly moved. */
function draggedBox(canvas, to) {
  const extent = (from, end, whole, moved) =>
    moved ? [Math.min(from, end), Math.max(from, end) + 1] : [0, whole];
  const wide = Math.abs(to.x - drag.x) > DRAG_PIXELS;
  const tall = canvas.id === 'blocks' && Math.abs(to.y - drag.y) > DRAG_PIXELS;
  const [x0, x1] = extent(drag.x, to.x, plotWidth(canvas), wide);
  const [y0, y1] = extent(drag.y, to.y, plotHeight(canvas), tall);
  return wide || tall ? {x0, x1, y0, y1} : null;
}

function dragTo(canvas, to) {
  if (drag.pans) {
    const dx = (drag.x - to.x) / plotWidth(canvas);
    const dy = canvas.id === 'blocks' ? (to.y - drag.y) / plotHeight(canvas) : 0;
    showColumns(dx, 1 + dx);
    showAddresses(dy, 1 + dy);
    Object.assign(drag, to);
    return;
  }
  const box = draggedBox(canvas, to);
  if (!box) return;
  const {x0, x1, y0, y1} = box;
  place('selection', {left: to.left + x0, top: to.top + y0, width: x1 - x0, height: y1 - y0});
}

function drop(canvas, to) {
  const box = draggedBox(canvas, to);
  if (!box) return showHolders(columns.event[to.x]);
  showColumns(box.x0 / plotWidth(canvas), box.x1 / plotWidth(canvas));
  showAddresses(1 - box.y1 / plotHeight(canvas), 1 - box.y0 / plotHeight(canvas));
}

const keys = new Map([
  ['+', () => zoom(0.5, 0.5)],
  ['=', () => zoom(0.5, 0.5)],
  ['-', () => zoom(0.5, 2)],
  ['ArrowLeft', () => showColumns(-0.2, 0.8)],
  ['ArrowRight', () => showColumns(0.2, 1.2)],
  ['0', reset],
]);

for (const canvas of document.querySelectorAll('canvas')) {
  canvas.onpointerdown = pointer => {
    if (pointer.button !== 0) return;
    canvas.setPointerCapture(pointer.pointerId);
    drag = {...pixelAt(canvas, pointer), pans: pointer.shiftKey};
  };
  canvas.onpointermove = pointer => {
    hideOverlays();
    if (drag) dragTo(canvas, pixelAt(canvas, pointer));
    else hover(canvas, pointer);
  };
  canvas.onpointerup = pointer => {
    hideOverlays();
    if (drag && !drag.pans) drop(canvas, pixelAt(canvas, pointer));
    drag = null;
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    hideOverlays();
    drag = null;
  };
  canvas.ondblclick = reset;
  canvas.onkeydown = press => {
    if (!keys.has(press.key) || press.ctrlKey || press.metaKey || press.altKey) return;
    press.preventDefault();
    keys.get(press.key)();
  };
  canvas.addEventListener('wheel', wheel => {
    const pixels = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const sideways = Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY);
    // With nothing left to zoom out of, the wheel scrolls the page as usual.
    if (!sideways && wheel.deltaY > 0 && view.to - view.from >= axisEnd()) return;
    wheel.preventDefault();
    hideOverlays();
    const shift = (wheel.deltaX * pixels) / plotWidth(canvas);
    if (sideways) showColumns(shift, 1 + shift);
    else zoom(pixelAt(canvas, wheel).x / plotWidth(canvas), 2 ** ((wheel.deltaY * pixels) / 250));
  }, {passive: false});
}

byId('device').onchange = showDevice;
byId('reset').onclick = reset;
byId('axis').onchange = () => {
  view.byTime = byId('axis').value === 'time';
  reset();
};
byId('grouping').onchange = () => {
  regroup();
  showHolders(view.moment);
};
new ResizeObserver(redraw).observe(byId('usage'));

document.title = `${report.title} \u2013 Sluice memory report`;
byId('title').textContent = report.title;
byId('notes').textContent = report.notes.join(' ');
byId('summary').textContent = plural(report.events, 'event') + (report.recorded
  ? ` in ${formatNanos(report.endNanos)}, from ${new Date(report.epochMillis).toUTCString()}`
  : '');
for (const {id} of report.devices) byId('device').append(element('option', id));
byId('device').selectedIndex = report.firstDevice;
byId('axis').value = view.byTime ? 'time' : 'events';
for (const id of ['axis', 'grouping']) byId(id).parentElement.hidden = !report.recorded;
showResident();
showRoutes();
showDevice();
