// Decoding of the compressed per-cell colour codes.

function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

async function unpackIntegers({ bytes, wide }) {
  const stream = new Blob([fromBase64(bytes)]).stream();
  const inflated = new Response(stream.pipeThrough(new DecompressionStream("deflate")));
  const planes = new Uint8Array(await inflated.arrayBuffer());
  if (!wide) return planes;
  const valueCount = planes.length / 2;
  return new Uint16Array(valueCount).map(
    (_, index) => planes[index] | (planes[valueCount + index] << 8),
  );
}

// Return the label or numeric value that `code` represents in `colouring`.
function formatCode(colouring, code) {
  if (code === 0) return colouring.absent;
  if (colouring.labels) return colouring.labels[code - 1];
  return formatNumber(interpolateValue(colouring, (code - 1) / (colouring.colours.length - 1)));
}

function interpolateValue({ ends: [low, high], log }, fraction) {
  return log ? low * (high / low) ** fraction : low + fraction * (high - low);
}

function formatNumber(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) < 100 ? 2 : 3 });
}
