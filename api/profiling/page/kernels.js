// The table of kernels, which sorts, filters, and opens a row to show all of a kernel.

const ifAny = (show) => (value) => (value > 0 ? show(value) : '');
const forProducts = (share, kernel) => (kernel.issuedProducts > 0 ? showShare(share) : '');

// A column sorts by its `value`. Without `show`, that is its text.
const COLUMNS = [
  {
    title: 'Kernel',
    value: (k) => k.name,
    isText: true,
    show: (name, k) => [swatch(colorOf(k)), name],
  },
  {title: 'Result', value: (k) => k.outputs[0]?.split('{')[0] ?? '', isText: true},
  {title: chip ? 'Cycles' : 'Time', value: (k) => k.ticks, show: chip ? showCount : showTime},
  {
    title: 'Share',
    value: (k) => ratio(k.ticks, total.ticks),
    show: (share, k) => [showShare(share), bar([ratio(k.ticks, kernels[0].ticks), colorOf(k)])],
  },
  {title: 'Launches', value: (k) => k.launches, show: showCount},
  {title: 'Arithmetic', value: flopRate, show: ifAny(showFlops)},
  {title: chip ? 'HBM' : 'Buffers', value: byteRate, show: ifAny(showBandwidth)},
  ...chip ? [
    {title: 'Matrix busy', value: matrixUse, show: forProducts},
    {title: 'Padding', value: paddingShare, show: forProducts},
    {title: 'VMEM', value: (k) => k.vmemBytes, show: ifAny(showBytes)},
    {
      title: 'Busiest unit',
      value: (k) => ratio(k.busy[busiestUnit(k)], k.ticks),
      show: (share, k) => (share > 0 ? `${units[busiestUnit(k)].name}, ${showShare(share)}` : ''),
    },
  ] : [],
  {title: 'Nodes', value: (k) => k.nodes.join(', '), isText: true},
];

let order = {column: COLUMNS[2], descending: true};
const opened = new Set();
const rowOf = new Map();

function detailsOf(kernel) {
  const unitShares = (kernel.busy ?? []).map((busy, unit) =>
    `${unitName(unit)} ${showShare(ratio(busy, kernel.ticks))}`);
  const facts = factList([
    ['ops', kernel.ops.join(', ')],
    ['reads', kernel.inputs.join('\n')],
    ['writes', kernel.outputs.join('\n')],
    ['HBM', chip && `${showBytes(kernel.bytes)} moved, ${showBytes(kernel.usefulBytes)} useful`],
    ['busy', unitShares.join(' · ')],
    ['nodes', kernel.nodes.join('\n')],
  ]);
  const show = element('button', {}, 'Show in the timeline');
  const first = events.find((event) => event.kernel === kernel);
  show.disabled = !first;
  show.onclick = () => {
    zoomTo(first.begin, first.end);
    scrollTo(0, 0);
  };
  return element('tr', {className: 'details'},
    element('td', {colSpan: COLUMNS.length}, facts, show));
}

function toggle(kernel) {
  if (opened.delete(kernel)) {
    rowOf.get(kernel).nextSibling.remove();
  } else {
    opened.add(kernel);
    rowOf.get(kernel).after(detailsOf(kernel));
  }
}

function headingOf(column) {
  const isSorted = column === order.column;
  const cell = element('th', {className: column.isText ? 'text' : ''}, column.title);
  if (isSorted) {
    cell.setAttribute('aria-sort', order.descending ? 'descending' : 'ascending');
    cell.append(order.descending ? ' ↓' : ' ↑');
  }
  cell.onclick = () => {
    order = {column, descending: isSorted ? !order.descending : !column.isText};
    drawTable();
  };
  return cell;
}

function drawTable() {
  const wanted = byId('filter').value.toLowerCase();
  const matches = (kernel) => [kernel.name, kindOf(kernel), ...kernel.ops, ...kernel.nodes].some(
    (text) => text.toLowerCase().includes(wanted));
  const {column: {value, isText}, descending} = order;
  const compare = (a, b) => (isText ? a.localeCompare(b, 'en', {numeric: true}) : a - b);
  const table = byId('kernels');
  table.replaceChildren(element('tr', {}, ...COLUMNS.map(headingOf)));
  for (const kernel of kernels.filter(matches).sort(
    (a, b) => compare(value(a), value(b)) * (descending ? -1 : 1))) {
    const cells = COLUMNS.map((column) => element('td', {className: column.isText ? 'text' : ''},
      ...[(column.show ?? String)(column.value(kernel), kernel)].flat()));
    rowOf.set(kernel,
      element('tr', {className: 'kernel', onclick: () => toggle(kernel)}, ...cells));
    table.append(rowOf.get(kernel), ...opened.has(kernel) ? [detailsOf(kernel)] : []);
  }
}

function revealKernel(kernel) {
  byId('filter').value = '';
  opened.add(kernel);
  drawTable();
  hideTip();
  rowOf.get(kernel).scrollIntoView({block: 'center'});
}

byId('filter').oninput = drawTable;
drawTable();
