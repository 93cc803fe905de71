// The heading, the headline figures and the bar charts.

function drawHeading() {
  document.title = `${profile.model}: modelc profile`;
  byId('model').textContent = profile.model;
  const roofs = [showFlops(profile.peakFlops), showBandwidth(profile.peakBandwidth)];
  byId('machine').textContent = (chip ? [
    `Simulated ${chip.name}`,
    `${cores} core${cores > 1 ? 's' : ''} at ${withPrefix('Hz')(profile.ticksPerSecond)}`,
    `${matrixUnits.length} matrix unit${matrixUnits.length > 1 ? 's' : ''}`,
    roofs[0],
    `${showBytes(chip.hbmBytes)} of HBM at ${roofs[1]}`,
    `precision ${profile.precision}`,
  ] : gpu ? [
    `${gpu}, ${profile.arch}`,
    `precision ${profile.precision}`,
    profile.emulatedNote || 'each time includes a launch and a wait',
  ] : [
    `CPU, ${profile.arch}`,
    `${profile.threads} thread${profile.threads > 1 ? 's' : ''}`,
    `measured roofs of ${roofs.join(' and ')}`,
  ]).join(' · ');
}

function drawFigures() {
  const arithmetic = ['Arithmetic', showFlops(flopRate(total)),
    gpu ? profile.emulatedNote : `${showShare(flopRate(total) / profile.peakFlops)} of the peak`];
  const memory = ['Memory',
    showBytes(profile.weightsBytes + profile.portBytes + profile.arenaBytes),
    `${showBytes(profile.weightsBytes)} of it weights`];
  const figures = chip ? [
    ['Time', showTime(total.ticks), `${showCount(total.ticks)} cycles`],
    arithmetic,
    ['Matrix units busy', showShare(matrixUse(total)), 'of all their cycles'],
    ['Padding', showShare(paddingShare(total)), 'of the products issued'],
    ['HBM traffic', showBytes(total.bytes),
      `${showShare(byteRate(total) / profile.peakBandwidth)} of the bandwidth`],
    memory,
  ] : [
    ['Time', showTime(total.ticks),
      profile.emulatedNote || `the mean of ${showCount(profile.runs)} runs`],
    arithmetic,
    ['Buffers read and written', showBytes(total.bytes), showBandwidth(byteRate(total))],
    ['Steps', showCount(total.launches),
      `${showCount(kernels.filter((kernel) => kernel.emitter).length)} distinct kernels`],
    memory,
  ];
  byId('figures').append(...figures.map(([label, value, note]) => element('div', {},
    element('p', {className: 'note'}, label), element('b', {}, value),
    element('p', {className: 'note'}, note))));
}

function addBar(id, label, share, color, text) {
  byId(id).append(element('div', {}, label), bar([share, color]), element('div', {}, text));
}

// The kernels that have the most of an amount.
function drawRanking(id, count, amountOf, describe) {
  const ranked = kernels.filter((kernel) => amountOf(kernel) > 0)
    .sort((a, b) => amountOf(b) - amountOf(a)).slice(0, count);
  for (const kernel of ranked) {
    const link = element('a', {title: showNodes(kernel.nodes), onclick: () => revealKernel(kernel)},
      kernel.name);
    addBar(id, link, amountOf(kernel) / amountOf(ranked[0]), 'waste', describe(kernel));
  }
  if (ranked.length === 0) byId(id).append(element('p', {}, 'None.'));
}

function drawMatrixUse() {
  const busy = matrixUse(total);
  const padding = busy * paddingShare(total);
  const elsewhere = ratio(sum(kernels, (k) => (k.issuedProducts > 0 ? 0 : k.ticks)), total.ticks);
  const parts = [
    [busy - padding, 'contraction', 'useful'],
    [padding, 'waste', 'padding'],
    [Math.max(0, 1 - busy - elsewhere), 'copy', 'idle in contractions'],
    [elsewhere, 'line', 'idle in other kernels'],
  ];
  byId('matrix-use').append(bar(...parts), element('div', {className: 'legend'}, ...parts.map(
    ([share, color, label]) =>
      element('span', {}, swatch(color), `${showShare(share)} ${label}`))));
  if (cores > 1) byId('units').previousElementSibling.append(', as the mean of the cores');
  for (const {name, matrix} of units.filter(({core}) => core === units[0].core)) {
    const alike = total.busy.filter((_, unit) => units[unit].name === name);
    const share = ratio(sum(alike, Number), alike.length * total.ticks);
    addBar('units', name, share, matrix ? 'contraction' : 'memory', showShare(share));
  }
}

function drawPadding() {
  const products = (kernel) => kernel.issuedProducts - kernel.usefulProducts;
  drawRanking('product-waste', 6, products, (kernel) =>
    `${withPrefix('')(products(kernel))}, ${showShare(paddingShare(kernel))} of its own`);
  const bytes = (kernel) => kernel.bytes - kernel.usefulBytes;
  byId('byte-waste').previousElementSibling.append(
    `: ${showBytes(bytes(total))}, ${showShare(ratio(bytes(total), total.bytes))}`);
  drawRanking('byte-waste', 6, bytes, (kernel) =>
    `${showBytes(bytes(kernel))}, ${showShare(bytes(kernel) / kernel.bytes)} of its own`);
}

function drawDeviceTimes() {
  for (const kind of kinds) {
    const ticks = sum(kernels, (kernel) => (kindOf(kernel) === kind ? kernel.ticks : 0));
    const share = ratio(ticks, total.ticks);
    addBar('kinds', kind, share, colorOfKind(kind), `${showTime(ticks)}, ${showShare(share)}`);
  }
  if (gpu) return;
  const lost = (kernel) => kernel.ticks - profile.ticksPerSecond *
    Math.max(kernel.flops / profile.peakFlops, kernel.bytes / profile.peakBandwidth);
  drawRanking('headroom', 9, lost, (kernel) =>
    `${showTime(lost(kernel))} of ${showTime(kernel.ticks)}`);
}

drawHeading();
drawFigures();
if (chip) {
  drawMatrixUse();
  drawPadding();
} else {
  drawDeviceTimes();
}
