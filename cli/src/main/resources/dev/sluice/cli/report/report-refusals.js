// The refusals of all devices as text, each with a link to its moment.

const FIRST_REFUSALS = 3;
const MORE_REFUSALS = 20;
const HOLDERS_OF_REFUSAL = 5;

const LIMITS = new Map([
  ['POOL', 'the pool\'s limit'],
  ['CONTAINER', 'the container\'s memory limit'],
  ['DRIVER', 'the driver'],
]);
const CAUSES = new Map([
  ['FULL', 'open buffers left too little'],
  ['FRAGMENTED', 'the free memory was fragmented'],
  ['LEAK', 'buffers or leases were dropped without being closed'],
  ['OTHER_PROCESS', 'something outside Sluice had taken the memory'],
  ['TOO_LARGE', 'no single block can be that large'],
]);

const allRefusals = report.devices
  .flatMap(on => Array.from(on.refusals.event, (event, index) => ({on, event, index})))
  .sort((a, b) => a.on.nanos[a.event] - b.on.nanos[b.event]);

const reasonOf = ({refusals}, index) => report.reasons[refusals.reason[index]] ?? ['', '', ''];

/** Says what refused and why, or nothing if the recording does not. */
function describeReason(on, index) {
  const [refusedBy, cause, scope] = reasonOf(on, index);
  if (!refusedBy) return '';
  const what = refusedBy === 'SCOPE' ? `the limit of the scope ${scope}` : LIMITS.get(refusedBy);
  return `Refused by ${what ?? refusedBy}: ${CAUSES.get(cause) ?? cause}.`;
}

/** Lists the largest holders. Only a scope's own blocks count against its limit. */
function describeHolders(on, event, scope, labelled) {
  const holdings = holdingsAt(on, event, labelled).filter(({holder}) =>
    !scope || `${labelled.holders[holder].scope}/`.startsWith(`${scope}/`));
  if (holdings.length === 0) return [scope ? `The scope held nothing on ${on.id}.` : 'Nothing was live.'];
  const rest = holdings.splice(HOLDERS_OF_REFUSAL);
  const parts = holdings.map(({holder, bytes}) =>
    [...holderName(labelled.holders[holder]), ` ${formatBytes(bytes)}`]);
  const restBytes = rest.reduce((sum, {bytes}) => sum + bytes, 0);
  if (rest.length > 0) parts.push([`${plural(rest.length, 'other')} ${formatBytes(restBytes)}`]);
  const lead = scope ? `The scope's holders on ${on.id}: ` : 'Holders: ';
  return [...parts.flatMap((part, i) => [i === 0 ? lead : '; ', ...part]), '.'];
}

function refusalItem(number, labelled) {
  const {on, event, index} = allRefusals[number - 1];
  const link = element('a',
    `At ${describeTime(on.nanos[event])}, ${on.id} refused ${exactBytes(on.refusals.bytes[index])}`);
  link.href = `#refusal-${number}`;
  link.onclick = () => showRefusal(number); // The address does not change on a second click.
  const [, , scope] = reasonOf(on, index);
  const levels = ['live', 'reserved', 'spilled']
    .filter(name => name === 'live' || on[name][event] > 0)
    .map(name => `${name} ${formatBytes(on[name][event])}`);
  return element('li', link,
    element('p', `${describeReason(on, index)} Limit ${formatBytes(on.refusals.limit[index])}.`
      + ` On the device: ${levels.join(', ')}.`),
    element('p', ...describeHolders(on, event, scope, labelled)));
}

/** Adds to the list, and returns the first new item. Each takes a pass over the blocks. */
function listRefusals(count) {
  const list = byId('refusals');
  const shown = list.children.length;
  const end = Math.min(shown + count, allRefusals.length);
  const labelled = end > shown ? groupLabels(report.labels, 'both') : null;
  for (let number = shown + 1; number <= end; number++) list.append(refusalItem(number, labelled));
  byId('refusals-section').hidden = end === 0;
  byId('refusals-title').textContent = plural(allRefusals.length, 'refusal');
  byId('more-refusals').hidden = end === allRefusals.length;
  byId('more-refusals').textContent =
    `Show ${formatCount(Math.min(MORE_REFUSALS, allRefusals.length - end))} more`;
  return list.children[shown];
}

function showRefusal(number) {
  const refusal = allRefusals[number - 1];
  if (!refusal) return;
  if (refusal.on !== device) showDevice(report.devices.indexOf(refusal.on));
  goTo(refusal.event);
  byId('usage').focus({preventScroll: true});
  byId('usage').parentElement.scrollIntoView();
}

const followAddress = () => showRefusal(Number(/^#refusal-(\d+)$/.exec(location.hash)?.[1]));

