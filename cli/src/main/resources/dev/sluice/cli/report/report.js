// Fills the page in.

document.title = `${report.title} \u2013 Sluice memory report`;
byId('title').textContent = report.title;
byId('summary').textContent = plural(report.events, 'event') + (report.recorded
  ? ` in ${formatNanos(report.endNanos)}, from ${new Date(report.epochMillis).toUTCString()}`
  : '');
for (const {id} of report.devices) byId('device').append(element('option', id));
byId('axis').value = view.byTime ? 'time' : 'events';
for (const id of ['axis', 'grouping']) byId(id).parentElement.hidden = !report.recorded;
showResident();
showRoutes();
showNotes();
listRefusals(FIRST_REFUSALS);
showDevice(report.firstDevice);
followAddress();
