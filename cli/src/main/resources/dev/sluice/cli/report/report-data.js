// The data that ReportPage wrote, and the questions that the page asks of it.

async function loadReport(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const report = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));

  // Arithmetic, because JavaScript's bit operators keep only 32 bits.
  function number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const next = bytes[at++];
      value += (next & 127) * scale;
      if (!(next & 128)) return value;
    }
  }
  function column() {
    const values = new Float64Array(number());
    for (let i = 0, value = 0; i < values.length; i++) {
      const negative = bytes[at] & 1;
      const zigzag = number();
      values[i] = value += negative ? -(zigzag + 1) / 2 : zigzag / 2;
    }
    return values;
  }
  const columns = (...names) => Object.fromEntries(names.map(name => [name, column()]));

  for (const device of report.devices) {
    Object.assign(device, columns('nanos', 'live', 'reserved', 'limit', 'spilled'));
    device.spans = columns('start', 'end', 'chunk', 'offset', 'bytes', 'label');
    device.chunks = columns('start', 'end', 'address', 'bytes', 'lowestOffset');
    device.refusals = columns('event', 'reason', 'bytes', 'limit');
    derive(device);
  }
  for (const route of report.routes) {
    Object.assign(route, columns('nanos', 'bytes'));
    route.totalBytes = route.bytes.reduce((sum, size) => sum + size, 0);
    route.name = `${report.devices[route.source].id} \u2192 ${report.devices[route.target].id}`;
    route.kind = route.staged ? 'staged' : 'direct';
  }
  report.resident = columns('nanos', 'bytes', 'pool', 'heap', 'files', 'limit');
  report.routes.sort((a, b) => b.totalBytes - a.totalBytes);
  return report;
}

function derive(device) {
  const {spans, chunks} = device;
  device.events = device.nanos.length;
  spans.address = new Float64Array(spans.start.length);
  for (let i = 0; i < spans.start.length; i++) {
    const chunk = spans.chunk[i];
    spans.address[i] = chunks.address[chunk] + spans.offset[i] - chunks.lowestOffset[chunk];
    if (spans.end[i] < 0) spans.end[i] = device.events;
  }
  device.top = chunks.address.reduce((top, base, i) => Math.max(top, base + chunks.bytes[i]), 1);
  device.peakEvent = device.live.indexOf(largest(device.live));
  device.peakReserved = largest(device.reserved);
  device.peakSpilled = largest(device.spilled);
}

function largest(values) {
  let most = 0;
  for (let i = 0; i < values.length; i++) if (values[i] > most) most = values[i];
  return most;
}

/** Returns how many of the ascending values are below a bound. */
function countBelow(values, bound) {
  let low = 0;
  for (let high = values.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (values[middle] < bound) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Merges labels into holders. Returns the holders, and each label's index among them. */
function groupLabels(labels, grouping) {
  const indexes = new Map();
  const holders = [];
  const holderOf = Int32Array.from(labels, ([ownScope, ownTag]) => {
    const scope = grouping === 'tag' ? '' : ownScope;
    const tag = grouping === 'scope' ? '' : ownTag;
    const key = scope + '\n' + tag; // Names have their line breaks spelled out.
    if (!indexes.has(key)) indexes.set(key, holders.push({scope, tag}) - 1);
    return indexes.get(key);
  });
  return {holders, holderOf};
}

/** Returns who holds what just after an event, largest first. */
function holdingsAt({spans}, event, {holderOf}) {
  const holdings = new Map();
  for (let i = 0; i < spans.start.length && spans.start[i] <= event; i++) {
    if (spans.end[i] <= event) continue;
    const holder = holderOf[spans.label[i]];
    if (!holdings.has(holder)) holdings.set(holder, {holder, blocks: 0, bytes: 0});
    const holding = holdings.get(holder);
    holding.blocks++;
    holding.bytes += spans.bytes[i];
  }
  return [...holdings.values()].sort((a, b) => b.bytes - a.bytes);
}

/**
 * Cuts the visible range into columns of pixels. Each stands for one moment: a refusal if it has
 * any, or else that with the most live bytes. So neither is lost among the events of a column.
 */
function sampleColumns(device, view, endNanos, width) {
  const {nanos, live, reserved, events} = device;
  const edgeNanos = new Float64Array(width + 1);
  const edgeEvent = new Int32Array(width + 1); // The first event that is not left of the edge.
  for (let x = 0; x <= width; x++) {
    const position = view.from + ((view.to - view.from) * x) / width;
    if (view.byTime) {
      edgeNanos[x] = position;
      edgeEvent[x] = countBelow(nanos, position);
    } else {
      const event = Math.min(Math.floor(position), events - 1);
      const next = event + 1 < events ? nanos[event + 1] : endNanos + 1;
      edgeNanos[x] = nanos[event] + (next - nanos[event]) * (position - event);
      edgeEvent[x] = Math.min(Math.ceil(position), events);
    }
  }
  const event = new Int32Array(width);
  const [momentNanos, mostLive, mostReserved] = [0, 1, 2].map(() => new Float64Array(width));
  const refusal = new Int32Array(width).fill(-1);
  const refused = device.refusals.event;
  for (let x = 0; x < width; x++) {
    let peak = Math.max(edgeEvent[x] - 1, 0);
    let most = reserved[peak];
    for (let i = edgeEvent[x], end = edgeEvent[x + 1]; i < end; i++) {
      if (live[i] > live[peak]) peak = i;
      if (reserved[i] > most) most = reserved[i];
    }
    const [first, end] = [x, x + 1].map(edge => countBelow(refused, edgeEvent[edge]));
    if (first < end) {
      const chosen = countBelow(refused, view.moment.event);
      const isHere = chosen >= first && chosen < end && refused[chosen] === view.moment.event;
      refusal[x] = isHere ? chosen : first;
    }
    event[x] = first < end ? refused[refusal[x]] : peak;
    // What an earlier event left still holds here, however long ago that was.
    momentNanos[x] = Math.max(nanos[event[x]], view.byTime ? Math.ceil(edgeNanos[x]) : 0);
    mostLive[x] = live[peak];
    mostReserved[x] = most;
  }
  return {width, edgeNanos, edgeEvent, event, momentNanos, refusal, mostLive, mostReserved};
}

/** Returns the nearest column with a refusal within some columns of this one, or else this one. */
function snapToRefusal({refusal}, x, reach) {
  for (let away = 0; away <= reach; away++) {
    for (const near of [x - away, x + away]) if (refusal[near] >= 0) return near;
  }
  return x;
}

/** Returns which of a device's refusals an event is, or -1. */
function refusalAt({refusals}, event) {
  const index = countBelow(refusals.event, event);
  return refusals.event[index] === event ? index : -1;
}

/**
 * Returns the index of the span or chunk under each pixel, or -1. They come in the order of their
 * starts and each row is painted only once, so the time is their number plus the pixels.
 */
function rasterize({start, end, address, bytes}, columns, view, height) {
  const {width, event} = columns;
  const owners = new Int32Array(width * height).fill(-1);
  const paintedTo = new Int32Array(height);
  const scale = height / (view.high - view.low);
  for (let i = 0, left = 0; i < start.length; i++) {
    while (left < width && event[left] < start[i]) left++;
    if (left === width) break;
    if (event[left] >= end[i]) continue;
    const top = (view.high - address[i] - bytes[i]) * scale;
    const bottom = (view.high - address[i]) * scale;
    if (bottom <= 0 || top >= height) continue;
    const right = countBelow(event, end[i]);
    const firstRow = Math.min(Math.max(Math.round(top), 0), height - 1);
    const endRow = Math.min(Math.max(Math.round(bottom), firstRow + 1), height);
    for (let y = firstRow; y < endRow; y++) {
      if (paintedTo[y] >= right) continue;
      owners.fill(i, y * width + Math.max(left, paintedTo[y]), y * width + right);
      paintedTo[y] = right;
    }
  }
  return owners;
}

/** Returns the highest measurement of the process in each column, or else the last before; or -1. */
function sampleResident({nanos, bytes}, {width, edgeNanos}) {
  return Int32Array.from({length: width}, (_, x) => {
    let peak = countBelow(nanos, edgeNanos[x]) - 1;
    for (let i = peak + 1; i < nanos.length && nanos[i] < edgeNanos[x + 1]; i++) {
      if (peak < 0 || bytes[i] > bytes[peak]) peak = i;
    }
    return peak;
  });
}

/** Returns the copies and bytes of a route that end in each column. */
function sampleRoute(route, {width, edgeNanos}) {
  const copies = new Int32Array(width);
  const bytes = new Float64Array(width);
  for (let x = 0, i = countBelow(route.nanos, edgeNanos[0]); x < width; x++) {
    for (; i < route.nanos.length && route.nanos[i] < edgeNanos[x + 1]; i++) {
      copies[x]++;
      bytes[x] += route.bytes[i];
    }
  }
  return {route, copies, bytes};
}

