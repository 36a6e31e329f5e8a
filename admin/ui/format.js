// Numbers and times as people read them.

const exact = new Intl.NumberFormat('en');
const rounded = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = n => exact.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const rate = n => (n < 10_000 ? rounded : compact).format(n < 1 ? n.toFixed(2) : n);
export const percent = share => `${rounded.format((share * 100).toFixed(1))}%`;

export function duration(seconds) {
  const whole = (unit, within = Infinity) => Math.floor(seconds / unit) % within;
  if (seconds >= 86400) return `${whole(86400)} d ${whole(3600, 24)} h`;
  if (seconds >= 3600) return `${whole(3600)} h ${whole(60, 60)} min`;
  if (seconds >= 60) return `${whole(60)} min ${whole(1, 60)} s`;
  const [unit, size] = [['s', 1], ['ms', 1e-3], ['µs', 1e-6]].find(([, size]) => seconds >= size) ?? ['ns', 1e-9];
  return seconds ? `${rounded.format(seconds / size)} ${unit}` : '0';
}

// A latency of 0 means that no call was timed.
export const latency = seconds => seconds ? duration(seconds) : '–';

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return `${rounded.format(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export const clock = time => new Date(time).toLocaleTimeString('en-GB');
export const moment = time => new Date(time).toLocaleString('sv-SE', { timeZoneName: 'short' }); // the order of ISO 8601

// visible spells out control characters and those that reorder text, which would
// otherwise vanish or mislead. Keys and states arrive spelled out already.
export const visible = text => String(text).replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu,
  c => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
