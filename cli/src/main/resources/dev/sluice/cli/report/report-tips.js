// The tooltip and the line under the pointer.

let pointed = null; // The chart that the pointer is on, and where.

/** What the tooltip says at a pixel of each chart. */
const tips = {
  usage(x) {
    const event = columns.event[x];
    const refusal = columns.refusal[x];
    const lines = [describeMoment({event, nanos: columns.momentNanos[x]})];
    if (refusal >= 0) {
      const [first, end] = [x, x + 1]
        .map(edge => countBelow(device.refusals.event, columns.edgeEvent[edge]));
      lines.push(`Refused ${exactBytes(device.refusals.bytes[refusal])}`);
      if (end > first + 1) lines.push(`and ${plural(end - first - 1, 'more request')}`);
    }
    lines.push(`Live ${exactBytes(device.live[event])}`);
    const reserved = refusal >= 0 ? device.reserved[event] : columns.mostReserved[x];
    const limit = refusal >= 0 ? device.refusals.limit[refusal] : device.limit[event];
    const [, , scope] = reasonOf(device, refusal);
    if (device.peakReserved > 0) lines.push(`Reserved ${exactBytes(reserved)}`);
    if (device.spilled[event] > 0) lines.push(`Spilled ${exactBytes(device.spilled[event])}`);
    if (limit > 0) lines.push(`Limit ${formatBytes(limit)}${scope && ` of the scope ${scope}`}`);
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

/** Returns the column that a pointer means. Near a refusal it is that one's, more so for a finger. */
const columnAt = (canvas, pointer) =>
  snapToRefusal(columns, pixelAt(canvas, pointer).x, pointer.pointerType === 'touch' ? 12 : 3);

function pointAt(canvas, pointer) {
  pointed = canvas ? {canvas, pointer} : null;
  showTip();
}

/** Runs after every frame too, since the view may move under a pointer that rests. */
function showTip() {
  byId('tip').hidden = byId('cursor').hidden = true;
  if (!pointed || !columns) return;
  const {canvas, pointer} = pointed;
  const {x: exactX, y, left} = pixelAt(canvas, pointer);
  const x = canvas.id === 'usage' ? columnAt(canvas, pointer) : exactX;
  if (x >= columns.width) return;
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

