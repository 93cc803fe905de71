// The timeline and the memory over time: two canvases of tracks, which share one zoom.

const GUTTER = cores > 1 ? 132 : 96;
const AXIS = 20;
const TRACK_GAP = 3;
const runTicks = Math.max(1, profile.timeline.ticks);
let view = {begin: 0, end: runTicks};
let dragged = null;  // The times at which a drag began and now is.

const events = profile.timeline.events.map(([index, begin, end]) => {
  const step = profile.steps[index];
  return {index, begin, end, step, kernel: kernels[step.kernel]};
});

// The position of the first item that ends after `time`. Items are in order and do not overlap.
function firstAfter(items, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

function itemAt(items, time) {
  const item = items[firstAfter(items, time)];
  return item?.begin <= time ? item : undefined;
}

const inView = (items) =>
  items.slice(firstAfter(items, view.begin), firstAfter(items, view.end) + 1);

// A track's items have a level from 0 to 1. Those that share a pixel show their mean or their peak.
function unitTracks() {
  const height = cores > 1 ? 12 : 17;
  const tracks = units.map((_, unit) => ({label: unitName(unit), height, items: []}));
  for (const [unit, begin, end, busy] of profile.timeline.spans) {
    const level = Math.min(1, ratio(busy, end - begin));
    const color = colorOf((itemAt(events, begin) ?? events.at(-1)).kernel);
    tracks[unit].items.push({begin, end, level, color, text: `${showShare(level)} busy here`});
  }
  const items = profile.timeline.transfers.map(([index, begin, end]) => {
    const kernel = kernels[profile.steps[index].kernel];
    const text = `${kernel.name} of step ${index}, for ${showTicks(end - begin)}`;
    return {begin, end, level: 1, color: colorOf(kernel), text};
  });
  return items.length > 0 ? [...tracks, {label: 'links', height, items}] : tracks;
}

function memoryTrack(label, bytesOf, capacity) {
  const peak = most(events, bytesOf);
  const items = events.map((event) => ({
    begin: event.begin, end: event.end, level: ratio(bytesOf(event), peak), color: 'memory',
    text: `${showBytes(bytesOf(event))} of ${showBytes(capacity)}`,
  }));
  const scale = `peak ${showBytes(peak)}\nof ${showBytes(capacity)}`;
  return {label, scale, height: 46, items, showsPeaks: true};
}

class Chart {
  constructor(canvas, tracks) {
    Object.assign(this, {canvas, tracks, pen: canvas.getContext('2d')});
    this.height = 0;
    for (const track of tracks) {
      track.top = this.height;
      this.height += track.height + TRACK_GAP;
    }
    canvas.style.height = `${this.height + AXIS}px`;
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = () => this.release();
    canvas.onpointercancel = () => {
      dragged = null;
      drawCharts();
    };
    canvas.onpointerleave = hideTip;
    canvas.ondblclick = () => zoomTo(0, runTicks);
    canvas.addEventListener('wheel', (event) => this.wheel(event), {passive: false});
  }

  xOf(time) {
    return GUTTER + this.width * (time - view.begin) / (view.end - view.begin);
  }

  timeOf(event) {
    const share = Math.min(Math.max((event.offsetX - GUTTER) / this.width, 0), 1);
    return view.begin + share * (view.end - view.begin);
  }

  press(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    dragged = [this.timeOf(event), this.timeOf(event)];
  }

  move(event) {
    const time = this.timeOf(event);
    hideTip();
    if (dragged) {
      dragged[1] = time;
      drawCharts();
      return;
    }
    const hit = itemAt(events, time);
    const track = this.tracks.findLast(({top}) => top <= event.offsetY);
    if (!hit || !track || event.offsetX < GUTTER) return;
    showTip(event, `${hit.kernel.name}, step ${hit.index}`, [
      ['takes', showTicks(hit.end - hit.begin)],
      [track.label, track.items && (itemAt(track.items, time)?.text ?? 'idle here')],
      ['writes', hit.kernel.outputs.join('\n')],
      ['nodes', showNodes(hit.step.nodes)],
    ]);
  }

  release() {
    if (!dragged) return;
    const [begin, end] = dragged.sort((a, b) => a - b);
    dragged = null;
    const hit = itemAt(events, begin);
    if (this.xOf(end) - this.xOf(begin) > 4) zoomTo(begin, end);
    else if (hit) zoomTo(hit.begin, hit.end);
    else drawCharts();
  }

  wheel(event) {
    const span = view.end - view.begin;
    if (event.ctrlKey) {
      const [time, factor] = [this.timeOf(event), Math.exp(event.deltaY / 200)];
      zoomTo(time - (time - view.begin) * factor, time + (view.end - time) * factor);
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      const wanted = (event.deltaX || event.deltaY) * span / this.width;
      const shift = Math.min(Math.max(wanted, -view.begin), runTicks - view.end);
      zoomTo(view.begin + shift, view.end + shift);
    } else {
      return;
    }
    event.preventDefault();
  }

  fill(color, x, y, width, height) {
    this.pen.fillStyle = this.colorOf(color);
    this.pen.fillRect(x, y, width, height);
  }

  write(color, text, x, y, align = 'left') {
    Object.assign(this.pen, {fillStyle: this.colorOf(color), textAlign: align});
    this.pen.fillText(text, x, y);
  }

  colorOf(name) {
    return this.colors[name] ??= this.style.getPropertyValue(`--${name}`) || name;
  }

  draw() {
    const {canvas, pen} = this;
    this.width = Math.max(1, canvas.clientWidth - GUTTER);
    this.style = getComputedStyle(canvas);
    this.colors = {};
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {font: `11px ${this.style.fontFamily}`, textBaseline: 'middle'});
    for (const {label, scale, top, height} of this.tracks) {
      this.fill('track', GUTTER, top, this.width, height);
      const lines = [label, ...scale?.split('\n') ?? []];
      lines.forEach((line, index) => this.write(index > 0 ? 'faint' : 'ink', line, 0,
        top + height / 2 + 14 * (index - (lines.length - 1) / 2)));
    }
    this.drawAxis();
    pen.beginPath();
    pen.rect(GUTTER, 0, this.width, this.height);
    pen.clip();
    for (const track of this.tracks) {
      if (track.items) this.drawLevels(track);
      else this.drawSteps(track);
    }
    this.drawGaps();
    if (dragged) {
      const [from, to] = dragged.map((time) => this.xOf(time));
      this.fill('#7f9fd955', from, 0, to - from, this.height);
    }
  }

  drawAxis() {
    const rough = (view.end - view.begin) * 150 / this.width;
    const unit = 10 ** Math.floor(Math.log10(rough));
    const pitch = Math.max(1, unit * [1, 2, 5, 10].findLast((factor) => factor * unit <= rough));
    const [divisor, name] = chip ? [1, 'cycles'] : runTicks > 1e6 ? [1e6, 'ms'] : [1e3, 'µs'];
    let suffix = ` ${name}`;
    for (let time = Math.ceil(view.begin / pitch) * pitch; time <= view.end; time += pitch) {
      const x = Math.round(this.xOf(time));
      const text = (time / divisor).toLocaleString('en-US', {maximumFractionDigits: 6}) + suffix;
      this.fill('line', x, 0, 1, this.height + 12);
      if (x + 4 + this.pen.measureText(text).width < GUTTER + this.width) {
        this.write('faint', text, x + 4, this.height + 8);
      }
      suffix = '';
    }
  }

  drawSteps({top, height}) {
    for (const {begin, end, kernel} of inView(events)) {
      const left = Math.max(this.xOf(begin), GUTTER);
      const width = Math.min(this.xOf(end), GUTTER + this.width) - left;
      this.fill(colorOf(kernel), left, top, width > 3 ? width - 1 : Math.max(width, 0.3), height);
      if (width > 24 && this.pen.measureText(kernel.name).width + 7 < width) {
        this.write('#fff', kernel.name, left + 3, top + height / 2);
      }
    }
  }

  drawLevels({items, top, height, showsPeaks}) {
    const count = Math.ceil(this.width * devicePixelRatio);
    const columnOf = (time) => (this.xOf(time) - GUTTER) * devicePixelRatio;
    const columns = Array.from({length: count}, () => ({level: 0, weight: 0}));
    for (const {begin, end, level, color} of inView(items)) {
      const [left, right] = [Math.max(columnOf(begin), 0), Math.min(columnOf(end), count)];
      for (let x = Math.floor(left); x < right; ++x) {
        const column = columns[x];
        const weight = level * (Math.min(right, x + 1) - Math.max(left, x));
        column.level = showsPeaks ? Math.max(column.level, level) : column.level + weight;
        if (weight > column.weight) Object.assign(column, {weight, color});
      }
    }
    columns.forEach(({level, color}, x) => {
      if (!color) return;
      this.fill(color, GUTTER + x / devicePixelRatio, top + height, 1 / devicePixelRatio,
        -Math.max(level * height, 0.5));
    });
  }

  drawGaps() {
    let reached = 0;
    for (const {begin, end} of [...events, {begin: profile.timeline.ticks}]) {
      const left = Math.max(this.xOf(reached), GUTTER);
      const width = Math.min(this.xOf(begin), GUTTER + this.width) - left;
      if (width > 0) this.fill('line', left, 0, width, this.height - TRACK_GAP);
      if (width > 80) {
        this.write('faint', 'not recorded', left + width / 2, this.height / 2, 'center');
      }
      reached = end;
    }
  }
}

const charts = [
  new Chart(byId('timeline'), [{label: 'steps', height: chip ? 24 : 40}, ...unitTracks()]),
  new Chart(byId('memory'), [
    memoryTrack('live arena', (event) => event.step.arenaBytes, profile.arenaBytes),
    ...chip ? [memoryTrack('VMEM a core', (event) => event.kernel.vmemBytes, chip.vmemBytes)] : [],
  ]),
];

function drawCharts() {
  for (const chart of charts) chart.draw();
}

function zoomTo(begin, end) {
  view = {begin: Math.max(0, Math.min(begin, runTicks - 4))};
  view.end = Math.min(runTicks, Math.max(end, view.begin + 4));
  byId('whole-run').disabled = view.begin === 0 && view.end === runTicks;
  drawCharts();
}

byId('legend').append(...kinds.map((kind) => element('span', {}, swatch(colorOfKind(kind)), kind)));
byId('timeline-note').textContent = [
  chip ? 'Height is the share of cycles in which a unit is busy.' : 'The fastest of the runs.',
  'Click a step or drag to zoom in, scroll with Ctrl to zoom and with Shift to pan.',
  profile.timeline.note,
].join(' ');
byId('memory-note').textContent = 'Scaled to the peak. Beside the arena are ' +
  `${showBytes(profile.weightsBytes)} of weights, and ` +
  `${showBytes(profile.portBytes)} of inputs and outputs.`;
byId('whole-run').onclick = () => zoomTo(0, runTicks);
addEventListener('resize', drawCharts);
matchMedia('(prefers-color-scheme: dark)').onchange = drawCharts;
drawCharts();
