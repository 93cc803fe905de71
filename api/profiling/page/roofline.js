// Each contraction's speed against its arithmetic intensity, on logarithmic axes.

function addShape(tag, attributes, text = '') {
  const svg = byId('roofline');
  const shape = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return svg.appendChild(shape);
}

// Maps `values`, with some room around them, to the pixels from `from` to `to`.
function logScale(values, from, to) {
  const logs = values.map(Math.log10);
  const [low, high] = [Math.min(...logs) - 0.25, Math.max(...logs) + 0.25];
  const stride = Math.ceil((high - low) / 7);
  const marks = [];
  for (let power = Math.ceil(low); power <= high; power += stride) marks.push(10 ** power);
  const at = (value) => from + (to - from) * (Math.log10(value) - low) / (high - low);
  return {at, marks, low: 10 ** low, high: 10 ** high};
}

function drawRoofline() {
  const {peakFlops, peakBandwidth} = profile;
  const intensity = (kernel) => kernel.flops / kernel.bytes;
  const roofAt = (flopsPerByte) => Math.min(peakFlops, peakBandwidth * flopsPerByte);
  const points = kernels.filter((kernel) => flopRate(kernel) > 0 && kernel.bytes > 0);
  const ridge = peakFlops / peakBandwidth;

  const svg = byId('roofline');
  const [left, right, top, bottom] = [78, svg.clientWidth - 4, 8, chip ? 290 : 246];
  svg.replaceChildren();
  svg.style.height = `${bottom + 36}px`;
  const across = [ridge / 8, ridge * 5, ...points.map(intensity)];
  const x = logScale(across, left, right);
  const y = logScale([peakFlops, roofAt(x.low), ...points.map(flopRate)], bottom, top);
  for (const mark of x.marks) {
    addShape('path', {class: 'grid', d: `M${x.at(mark)},${top}V${bottom}`});
    addShape('text', {x: x.at(mark), y: bottom + 14, 'text-anchor': 'middle'},
      mark.toLocaleString('en-US'));
  }
  for (const mark of y.marks) {
    addShape('path', {class: 'grid', d: `M${left},${y.at(mark)}H${right}`});
    addShape('text', {x: left - 6, y: y.at(mark) + 4, 'text-anchor': 'end'}, showFlops(mark));
  }
  addShape('text', {x: (left + right) / 2, y: bottom + 30, 'text-anchor': 'middle'},
    `FLOP for each byte ${chip ? 'of HBM traffic' : 'of its buffers'}`);

  const [start, corner] = [x.low, ridge].map((value) => [x.at(value), y.at(roofAt(value))]);
  addShape('path', {class: 'roof', d: `M${start}L${corner}H${right}`});
  addShape('text', {x: right, y: corner[1] - 6, 'text-anchor': 'end'}, showFlops(peakFlops));
  const angle = Math.atan2(corner[1] - start[1], corner[0] - start[0]) * 180 / Math.PI;
  addShape('text',
    {x: -16, y: -6, 'text-anchor': 'end', transform: `translate(${corner}) rotate(${angle})`},
    showBandwidth(peakBandwidth));

  for (const kernel of points) {
    const radius = Math.max(2.5, 14 * Math.sqrt(kernel.ticks / points[0].ticks));
    const dot = addShape('circle',
      {cx: x.at(intensity(kernel)), cy: y.at(flopRate(kernel)), r: radius});
    dot.onpointermove = (event) => showTip(event, kernel.name, [
      ['takes', showTicks(kernel.ticks)],
      ['speed', `${showFlops(flopRate(kernel))}, ` +
        `${showShare(flopRate(kernel) / roofAt(intensity(kernel)))} of its roof`],
      ['intensity', `${showCount(intensity(kernel))} FLOP a byte`],
      ['nodes', showNodes(kernel.nodes)],
    ]);
    dot.onpointerleave = hideTip;
    dot.onclick = () => revealKernel(kernel);
  }
  byId('roofline-note').textContent = points.length === 0 ? 'The model has no contractions.' :
    `Area is time. These contractions take ` +
    `${showShare(sum(points, (kernel) => kernel.ticks) / total.ticks)} of the run.` +
    (chip ? '' : ' Cached data, or taps skipped in a border, can put one above a roof.');
}

if (!gpu) {
  addEventListener('resize', drawRoofline);
  drawRoofline();
}
