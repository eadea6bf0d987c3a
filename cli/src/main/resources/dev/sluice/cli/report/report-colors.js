// The colours of the theme, which report.css sets, and those of holders.

const PALETTE = ['#3b76b8', '#e8913a', '#4aa378', '#c9586c', '#8a6cc0', '#d4b43c', '#45aebf',
  '#a6734f', '#dc8fc0', '#86ad48', '#5560a8', '#e7a18a'];
const UNLABELLED_COLOR = '#9aa5b1';
const GOLDEN_ANGLE = 137.508;

const theme = name => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** Past the palette, each hue falls far from those just before it, in turn dark, light and vivid. */
function colorOfRank(rank) {
  if (rank < PALETTE.length) return PALETTE[rank];
  const [light, chroma] = [[0.36, 0.26], [0.74, 0.2], [0.52, 0.4]][rank % 3];
  const channel = phase => {
    const sector = (phase + (rank * GOLDEN_ANGLE) / 30) % 12;
    const value = light - chroma * Math.max(Math.min(sector - 3, 9 - sector, 1), -1);
    return Math.round(255 * value).toString(16).padStart(2, '0');
  };
  return `#${[0, 8, 4].map(channel).join('')}`;
}

/** Neighbouring blocks of one holder differ in shade, so that they can be told apart. */
const shadeOf = span => [0, 0.24, 0.12, 0.36][Math.imul(span, 0x9e3779b1) >>> 30];

/** Returns a colour such as #3b76b8, mixed with white, as the four bytes of a pixel. */
function pixelOf(color, white) {
  const channels = [1, 3, 5].map(at => parseInt(color.slice(at, at + 2), 16));
  const mixed = channels.map(channel => channel + (255 - channel) * white);
  return new Uint32Array(Uint8Array.of(...mixed, 255).buffer)[0];
}

