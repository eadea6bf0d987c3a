// The figures and the tables. Names only ever become text nodes.

const MOST_HOLDERS = 14;

function element(name, ...children) {
  const node = document.createElement(name);
  node.append(...children);
  return node;
}
const row = (...cells) => element('tr', ...cells.map(cell => element('td', ...[cell].flat())));
const plural = (count, noun, nouns = noun + 's') =>
  `${formatCount(count)} ${count === 1 ? noun : nouns}`;
const exactBytes = bytes => `${formatBytes(bytes)} (${plural(bytes, 'byte')})`;

/** Gives a time to the millisecond at least, and closer where the step asks for it. */
const describeTime = (nanos, step = Infinity) =>
  formatNanos(nanos, Math.max(Math.min(step, nanos / 1e4, 1e6), 1));

function describeMoment({event, nanos}) {
  if (!report.recorded) return `event ${formatCount(event)}`;
  return describeTime(nanos, view.byTime ? (view.to - view.from) / 1000 : Infinity);
}

const describeEvent = event => (event < device.events ? describeMoment(momentOf(event)) : 'the end');

/** Recordings before version 3 leave out the blocks that keep spilled bytes. */
function showNotes() {
  const notes = [...report.notes];
  if (report.devices.some(({peakSpilled}) => peakSpilled > 0)
      && !report.labels.some(([, tag]) => tag === 'spilled' || tag === 'asleep')) {
    notes.push('The recording does not say where spilled blocks went.'
      + ' A device that kept them shows their bytes as reserved, and not as live.');
  }
  byId('notes').textContent = notes.join(' ');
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
      ...(device.peakSpilled > 0 ? [['Peak spilled', formatBytes(device.peakSpilled)]] : []),
      ['Live at the end', formatBytes(device.live.at(-1))],
      ['Refusals', formatCount(device.refusals.event.length)],
    ] : []),
  ];
  byId('spilled-key').hidden = device.peakSpilled === 0;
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

function holderName({scope, tag}) {
  const name = element('bdi', scope || tag || 'unlabelled');
  return scope && tag ? [name, ' ', element('small', element('bdi', tag))] : [name];
}

function holderCell(holder) {
  const swatch = Object.assign(element('span'), {className: 'swatch'});
  swatch.style.background = colorOfHolder(holder);
  return [swatch, ...holderName(groups.holders[holder])];
}

function showHolders() {
  const {event, nanos} = view.moment;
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
  const when = describeMoment(view.moment);
  const what = refusalAt(device, event) >= 0 ? 'the refusal' : event === device.peakEvent && 'the peak';
  byId('holders-title').textContent = what && nanos === device.nanos[event]
    ? `Holders at ${what} (${when})`
    : `Holders at ${when}`;
}

