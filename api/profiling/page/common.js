// The data, and what all parts of the page share. Names from the model reach the page only as
// text nodes: nothing here or in the other scripts parses markup.
'use strict';

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId('profile').textContent);
const {chip, gpu, kernels} = profile;

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((best, item) => Math.max(best, of(item)), 0);
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);
const secondsOf = (ticks) => ticks / profile.ticksPerSecond;

// The whole run, in the form of a kernel.
const total = Object.fromEntries(
  ['launches', 'ticks', 'flops', 'bytes', 'usefulProducts', 'issuedProducts', 'usefulBytes'].map(
    (key) => [key, sum(kernels, (kernel) => kernel[key] ?? 0)]));
const units = chip?.units ?? [];
total.busy = units.map((_, unit) => sum(kernels, (kernel) => kernel.busy[unit]));

const cores = new Set(units.map((unit) => unit.core)).size;
const matrixUnits = [...units.keys()].filter((unit) => units[unit].matrix);
const unitName = (unit) => (cores > 1 ? `core ${units[unit].core} ` : '') + units[unit].name;

const flopRate = (kernel) => ratio(kernel.flops, secondsOf(kernel.ticks));
const byteRate = (kernel) => ratio(kernel.bytes, secondsOf(kernel.ticks));
const matrixUse = (kernel) =>
  ratio(sum(matrixUnits, (unit) => kernel.busy[unit]), matrixUnits.length * kernel.ticks);
const paddingShare = (kernel) =>
  ratio(kernel.issuedProducts - kernel.usefulProducts, kernel.issuedProducts);
const busiestUnit = (kernel) => kernel.busy.indexOf(Math.max(...kernel.busy));

const KINDS = ['contraction', 'reduction', 'loop', 'transpose', 'copy'];
const kindOf = (kernel) => kernel.emitter || 'copy';
const colorOfKind = (kind) => (KINDS.includes(kind) ? kind : 'other');
const colorOf = (kernel) => colorOfKind(kindOf(kernel));
const kinds = [...new Set(kernels.map(kindOf))];

function scaled(value, unitNames) {
  const rounded = Number(value.toPrecision(3));
  const power = Math.min(Math.max(Math.floor(Math.log10(rounded) / 3), 0), unitNames.length - 1);
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${unitNames[power]}`;
}
const withPrefix = (unit) => (value) =>
  scaled(value, ['', 'k', 'M', 'G', 'T', 'P', 'E'].map((prefix) => prefix + unit));
const showBytes = withPrefix('B');
const showBandwidth = withPrefix('B/s');
const showFlops = withPrefix('FLOP/s');
const showTime = (ticks) => scaled(secondsOf(ticks) * 1e9, ['ns', 'µs', 'ms', 's']);
const showCount = (count) => count.toLocaleString('en-US', {maximumFractionDigits: 1});
const showShare = (share) => `${(100 * share).toFixed(1)}%`;
const showTicks = (ticks) => showTime(ticks) + (chip ? `, ${showCount(ticks)} cycles` : '');

function showNodes(nodes) {
  const SHOWN = 5;
  const rest = nodes.length > SHOWN ? `\nand ${nodes.length - SHOWN} more` : '';
  return nodes.slice(0, SHOWN).join('\n') + rest;
}

function element(tag, properties, ...children) {
  const result = Object.assign(document.createElement(tag), properties);
  result.append(...children);
  return result;
}

const swatch = (color) =>
  element('span', {className: 'swatch', style: `background: var(--${color})`});

// `parts` holds [share, color] pairs.
const bar = (...parts) => element('div', {className: 'bar'}, ...parts.map(([share, color]) =>
  element('div', {style: `width: ${100 * share}%; background: var(--${color})`})));

// `facts` holds [term, text] pairs. Those without text are left out.
const factList = (facts) => element('dl', {}, ...facts.filter(([, text]) => text).flatMap(
  ([term, text]) => [element('dt', {}, term), element('dd', {}, text)]));

function showTip(event, title, facts) {
  const tip = byId('tip');
  tip.replaceChildren(element('b', {}, title), factList(facts));
  Object.assign(tip.style, {left: 0, top: 0});
  tip.hidden = false;
  const place = (at, size, room) => Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size);
  Object.assign(tip.style, {
    left: `${place(event.clientX, tip.offsetWidth, document.documentElement.clientWidth)}px`,
    top: `${place(event.clientY, tip.offsetHeight, innerHeight)}px`,
  });
}

function hideTip() {
  byId('tip').hidden = true;
}

for (const part of document.querySelectorAll('[data-on]')) {
  if (!part.dataset.on.includes(chip ? 'simulator' : gpu ? 'gpu' : 'cpu')) part.remove();
}
