// The charts. All of them share the columns of sampleColumns.

const MARGIN = {left: 76, right: 8, top: 8, bottom: 20};
const LANE_HEIGHT = 32;

const formatCount = count => count.toLocaleString('en-US');
const trimmed = (value, decimals) => String(Number(value.toFixed(decimals)));

/** A step says how near the neighbouring labels are, and so how many decimals tell them apart. */
function formatIn(units, factor, value, step = Infinity) {
  let power = 0;
  while (power < units.length - 1 && value >= factor ** (power + 1)) power++;
  const unit = factor ** power;
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(unit / step)), 2), 12);
  return `${trimmed(value / unit, decimals)} ${units[power]}`;
}
const formatBytes = (bytes, step) =>
  formatIn(['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'], 1024, bytes, step);
const formatNanos = (nanos, step) => formatIn(['ns', '\u00b5s', 'ms', 's'], 1000, nanos, step);

function decimalStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * [1, 2, 5, 10].find(factor => power * factor >= least);
}

function ticks(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({length: Math.floor(to / step) - first + 1}, (_, i) => (first + i) * step);
}

const plotWidth = canvas => Math.max(canvas.clientWidth - MARGIN.left - MARGIN.right, 1);
const plotHeight = canvas => canvas.clientHeight - MARGIN.top - MARGIN.bottom;

/** Clears a canvas, draws the shared axis, and puts the origin at the plot's top left. */
function beginChart(canvas, view) {
  const [width, height] = [plotWidth(canvas), plotHeight(canvas)];
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(MARGIN.left, MARGIN.top);
  pen.font = '11px system-ui, sans-serif';
  pen.textAlign = 'center';
  pen.fillStyle = theme('faint');
  const step = decimalStep(((view.to - view.from) * 100) / Math.max(width, 100));
  for (const tick of ticks(view.from, view.to, step)) {
    const x = Math.round(((tick - view.from) / (view.to - view.from)) * width);
    const text = view.byTime ? formatNanos(tick, step) : formatCount(tick);
    pen.fillRect(x, height, 1, 4);
    if (x + pen.measureText(text).width / 2 < width + MARGIN.right) pen.fillText(text, x, height + 16);
  }
  pen.fillRect(0, height, width, 1);
  return {pen, width, height};
}

function drawBytesAxis({pen, height}, low, high) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(((high - low) * 28) / height)), 0);
  pen.fillStyle = theme('faint');
  pen.textAlign = 'right';
  for (const tick of ticks(low, high, step)) {
    const y = Math.round(((high - tick) / (high - low)) * height);
    pen.fillRect(-4, y, 4, 1);
    pen.fillText(formatBytes(tick, step), -7, y + 4, MARGIN.left - 8);
  }
}

/** Marks the moment whose holders are listed. */
function drawMoment({pen, width, height}, view) {
  const x = Math.floor(momentFraction(view) * width);
  if (x < 0 || x >= width) return;
  pen.fillStyle = theme('ink');
  for (let y = 0; y < height; y += 6) pen.fillRect(x, y, 1, 3);
}

function drawUsage(canvas, device, view, columns) {
  const chart = beginChart(canvas, view);
  const {pen, height} = chart;
  const live = columns.mostLive;
  const [limit, spilled] = [device.limit, device.spilled]
    .map(values => Float64Array.from(columns.event, event => values[event]));
  const used = Math.max(largest(live), largest(columns.mostReserved), largest(spilled), 1);
  // A limit far above the use would flatten the picture.
  const high = 1.05 * Math.max(used, largest(limit.filter(bytes => bytes <= 1.5 * used)));
  const yOf = bytes => Math.round(height * (1 - bytes / high));
  for (const [color, values] of [[theme('reserved'), columns.mostReserved], [theme('live'), live]]) {
    pen.fillStyle = color;
    pen.beginPath();
    values.forEach((bytes, x) => pen.rect(x, yOf(bytes), 1, height - yOf(bytes)));
    pen.fill();
  }
  pen.fillStyle = theme('card'); // An edge, since this line mostly lies over the live bytes.
  spilled.forEach((bytes, x) => bytes > 0 && pen.fillRect(x, yOf(bytes) - 2, 1, 4));
  for (const [color, values] of [[theme('spilled'), spilled], [theme('limit'), limit]]) {
    pen.fillStyle = color;
    values.forEach((bytes, x) => bytes > 0 && bytes <= high && pen.fillRect(x, yOf(bytes) - 1, 1, 2));
  }
  pen.fillStyle = theme('refusal');
  columns.refusal.forEach((refusal, x) => refusal >= 0 && pen.fillRect(x - 1, 0, 3, height));
  drawBytesAxis(chart, 0, high);
  drawMoment(chart, view);
}

/** Draws the resident memory, and returns which measurement each column shows. */
function drawResident(canvas, resident, view, columns) {
  const chart = beginChart(canvas, view);
  const {pen, height} = chart;
  const samples = sampleResident(resident, columns);
  const [bytes, pool, heap, limit] = ['bytes', 'pool', 'heap', 'limit']
    .map(name => Float64Array.from(samples, sample => resident[name][sample] ?? 0));
  const used = Math.max(largest(bytes), 1);
  const high = 1.05 * largest([used, largest(limit), largest(heap)].filter(top => top <= 1.5 * used));
  const yOf = size => Math.round(height * (1 - size / high));
  for (const [color, values] of [[theme('outside'), bytes], [theme('live'), pool]]) {
    pen.fillStyle = color;
    values.forEach((size, x) => pen.fillRect(x, yOf(size), 1, height - yOf(size)));
  }
  for (const [color, values] of [[theme('heap'), heap], [theme('limit'), limit]]) {
    pen.fillStyle = color;
    values.forEach((size, x) => size > 0 && size <= high && pen.fillRect(x, yOf(size) - 1, 1, 2));
  }
  drawBytesAxis(chart, 0, high);
  return samples;
}

const raster = document.createElement('canvas');

/** Draws the blocks, and returns which span and which chunk is under each pixel. */
function drawBlocks(canvas, device, view, columns, colorOfLabel) {
  const chart = beginChart(canvas, view);
  const {pen, width, height} = chart;
  const spans = rasterize(device.spans, columns, view, height);
  const chunks = rasterize(device.chunks, columns, view, height);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const {label} = device.spans;
  const chunkPixels = ['chunk', 'other-chunk'].map(name => pixelOf(theme(name), 0));
  const pixelOfSpan = new Map();
  for (let i = 0, last = -1, pixel; i < pixels.length; i++) {
    const span = spans[i];
    if (span >= 0 && span !== last) {
      last = span;
      pixel = pixelOfSpan.get(span) ?? pixelOf(colorOfLabel(label[span]), shadeOf(span));
      pixelOfSpan.set(span, pixel);
    }
    if (span >= 0) pixels[i] = pixel;
    else if (chunks[i] >= 0) pixels[i] = chunkPixels[chunks[i] & 1];
  }
  Object.assign(raster, {width, height}).getContext('2d').putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(raster, 0, 0);
  drawBytesAxis(chart, view.low, view.high);
  drawMoment(chart, view);
  return {spans, chunks};
}

/** Draws a lane for each route, scaled to its own busiest column, and returns the lanes. */
function drawTraffic(canvas, routes, view, columns) {
  canvas.style.height = `${routes.length * LANE_HEIGHT + MARGIN.top + MARGIN.bottom}px`;
  const {pen, width} = beginChart(canvas, view);
  return routes.map((route, index) => {
    const lane = sampleRoute(route, columns);
    const most = largest(lane.bytes) || 1;
    const floor = (index + 1) * LANE_HEIGHT;
    pen.fillStyle = theme('line');
    pen.fillRect(0, floor - 1, width, 1);
    pen.fillStyle = route.staged ? theme('staged') : theme('direct');
    pen.beginPath();
    lane.bytes.forEach((bytes, x) => {
      const bar = Math.max(((LANE_HEIGHT - 16) * bytes) / most, 2);
      if (lane.copies[x] > 0) pen.rect(Math.min(x, width - 2), floor - bar, 2, bar);
    });
    pen.fill();
    pen.fillStyle = theme('faint');
    pen.textAlign = 'left';
    pen.fillText(route.name, 0, floor - 19, width);
    pen.textAlign = 'right';
    pen.fillText(route.kind, -7, floor - 3);
    return lane;
  });
}

