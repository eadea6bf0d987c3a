// What the page shows: a device, a range of both axes, and the moment whose holders are listed.

const MOST_LANES = 8;

const byId = id => document.getElementById(id);
const report = await loadReport(byId('data').textContent).catch(error => {
  byId('summary').textContent = `This page's data cannot be read: ${error.message}`;
  throw error;
});

const view = {byTime: report.recorded, from: 0, to: 1, low: 0, high: 1, moment: {event: 0, nanos: 0}};
const widerViews = []; // The ranges that zooming in has left, for zooming out to return to.
let device, groups, rankOfHolder;
let columns, owners, lanes, samples; // What the last frame drew, for the tooltip.
let frameIsDue = false;

const axisEnd = () => (view.byTime ? report.endNanos + 1 : device.events);
const momentOf = event => ({event, nanos: device.nanos[event]});

/** Returns where the chosen moment is: from 0 to 1 if it is in view. */
const momentFraction = ({byTime, moment, from, to}) =>
  ((byTime ? moment.nanos : moment.event) - from) / (to - from);

/** A device opens on its first refusal, or else on its peak. */
const openingEvent = () => device.refusals.event[0] ?? device.peakEvent;

/** The largest holders of the opening moment and of the peak get the palette's colours. */
function regroup() {
  groups = groupLabels(report.labels, byId('grouping').value);
  const ranked = [...new Set([openingEvent(), device.peakEvent])]
    .flatMap(event => holdingsAt(device, event, groups).map(holding => holding.holder));
  const order = new Set([...ranked, ...groups.holderOf]);
  order.delete(0);
  rankOfHolder = new Int32Array(groups.holders.length);
  [...order].forEach((holder, rank) => (rankOfHolder[holder] = rank));
}

const colorOfHolder = holder => (holder === 0 ? UNLABELLED_COLOR : colorOfRank(rankOfHolder[holder]));
const colorOfLabel = label => colorOfHolder(groups.holderOf[label]);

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
    showTip();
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

function rememberView() {
  const {from, to, low, high} = view;
  widerViews.push({from, to, low, high});
}

/** Scales the shared axis round a fraction of it. Zooming out widens the addresses too. */
function zoom(around, factor) {
  showColumns(around * (1 - factor), around + (1 - around) * factor);
  if (factor > 1) showAddresses((1 - factor) / 2, (1 + factor) / 2);
}

function zoomRoundMoment(factor) {
  const fraction = momentFraction(view);
  zoom(fraction >= 0 && fraction < 1 ? fraction : 0.5, factor);
}

function zoomIn() {
  const length = view.to - view.from;
  rememberView();
  zoomRoundMoment(0.5);
  if (view.to - view.from > 0.99 * length) widerViews.pop(); // It goes no closer.
}

function zoomOut() {
  if (widerViews.length === 0) zoomRoundMoment(2);
  Object.assign(view, widerViews.pop());
  redraw();
}

function pan(fraction) {
  widerViews.length = 0;
  showColumns(fraction, 1 + fraction);
}

function choose(moment) {
  view.moment = moment;
  showHolders();
  redraw();
}

/** Chooses an event, and pans to it if it is out of view. */
function goTo(event) {
  choose(momentOf(Math.min(Math.max(event, 0), device.events - 1)));
  const fraction = momentFraction(view);
  if (fraction < 0 || fraction >= 1) pan(fraction - 0.5);
}

/** Shows the same stretch and the same moment on the other axis. */
function changeAxis(byTime) {
  if (byTime === view.byTime) return;
  const nanosOf = event => device.nanos[event] ?? report.endNanos + 1;
  const [from, to] = byTime
    ? [nanosOf(Math.floor(view.from)), nanosOf(Math.ceil(view.to))]
    : [Math.max(countBelow(device.nanos, view.from) - 1, 0), countBelow(device.nanos, view.to)];
  const wasInView = momentFraction(view) >= 0 && momentFraction(view) < 1;
  Object.assign(view, {byTime, from, to: Math.max(to, from + 1)});
  const fraction = momentFraction(view);
  pan(wasInView && (fraction < 0 || fraction >= 1) ? fraction - 0.5 : 0);
}

function reset() {
  widerViews.length = 0;
  Object.assign(view, {from: 0, to: axisEnd(), low: 0, high: device.top});
  choose(momentOf(openingEvent()));
}

function showDevice(index) {
  byId('device').selectedIndex = index;
  device = report.devices[index];
  regroup();
  showFigures();
  showSleepers();
  reset();
}

