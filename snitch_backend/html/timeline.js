// One row for each track, drawn on a canvas because a long run has too many spans for elements.
{
  const ROW = 20, AXIS = 20;
  const canvas = document.querySelector("#timeline canvas");
  const readout = document.querySelector("#timeline .readout");
  const { cycles, tracks } = JSON.parse(canvas.dataset.timeline);
  const rows = Object.entries(tracks);
  const LEFT = rows.some(([track]) => track.startsWith("cluster")) ? 140 : 96;
  const color = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);
  const grouped = (value) => Math.round(value).toLocaleString("en");
  const kindOf = (track, name) =>
    /hart/.test(track) ? name.split(" ")[0] : /DMA|DRAM/.test(track) ? "DMA" : track;
  const kinds = { dispatches: "c2", nodes: "c4", DMA: "c1", frep: "c0", barrier: "c9" };
  let first = 0, last = cycles, dragged = null;
  let fullWidth = 0; // kept, as asking the canvas lays out the whole page

  const xOf = (cycle) => LEFT + ((cycle - first) / (last - first)) * (fullWidth - LEFT);
  const cycleAt = ({ offsetX }) => {
    const share = (offsetX - LEFT) / (fullWidth - LEFT);
    return first + Math.min(Math.max(share, 0), 1) * (last - first);
  };
  const showRange = () => (readout.textContent = `Cycles ${grouped(first)} to ${grouped(last)}`);

  function drawAxis(pen, height) {
    const rough = Math.max(((last - first) * 90) / (fullWidth - LEFT), 1);
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
    for (let cycle = Math.ceil(first / step) * step; cycle <= last; cycle += step) {
      pen.fillStyle = color("rule");
      pen.fillRect(Math.round(xOf(cycle)), 0, 1, height);
      pen.fillStyle = color("faint");
      const label = grouped(cycle), left = xOf(cycle) + 4;
      if (left + pen.measureText(label).width < fullWidth) pen.fillText(label, left, height - 4);
    }
  }

  function drawTrack(pen, track, spans, top) {
    const fills = Object.fromEntries(Object.keys(kinds).map((kind) => [kind, color(kinds[kind])]));
    pen.fillStyle = color("ink");
    pen.fillText(track, 0, top + 14, LEFT - 6);
    for (const [start, end, name] of spans) {
      if (end <= first || start >= last) continue;
      const left = xOf(Math.max(start, first)), width = xOf(Math.min(end, last)) - left;
      pen.fillStyle = fills[kindOf(track, name)];
      pen.fillRect(left, top + 2, width > 4 ? width - 1 : width, ROW - 4);
      if (width > 30 && pen.measureText(name).width < width - 8) {
        pen.fillStyle = "#10141a";
        pen.fillText(name, left + 4, top + 14);
      }
    }
  }

  function draw() {
    const height = rows.length * ROW + AXIS;
    canvas.style.height = `${height}px`;
    fullWidth = canvas.clientWidth;
    canvas.width = fullWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    drawAxis(pen, height);
    rows.forEach(([track, spans], row) => drawTrack(pen, track, spans, row * ROW));
    if (dragged) {
      pen.fillStyle = "#8886";
      pen.fillRect(xOf(dragged[0]), 0, xOf(dragged[1]) - xOf(dragged[0]), height);
    }
  }

  function zoom(start, end) {
    [first, last, dragged] = [start, end, null];
    draw();
    showRange();
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragged = [cycleAt(event), cycleAt(event)];
  });
  canvas.addEventListener("pointermove", (event) => {
    const cycle = cycleAt(event);
    if (dragged) {
      dragged[1] = cycle;
      return draw();
    }
    const [track, spans] = rows[Math.floor(event.offsetY / ROW)] ?? ["", []];
    const span = spans.findLast(([start, end]) => start <= cycle && cycle < end);
    if (!span) return showRange();
    const [start, end, name] = span;
    readout.textContent = `${track}: ${name}, ${grouped(end - start)} cycles from ${grouped(start)}`;
  });
  canvas.addEventListener("pointerup", () => {
    if (!dragged) return;
    const [start, end] = dragged.sort((a, b) => a - b);
    if (xOf(end) - xOf(start) > 4) zoom(Math.floor(start), Math.ceil(end));
    else zoom(first, last);
  });
  canvas.addEventListener("dblclick", () => zoom(0, cycles));
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

  for (const [kind, fill] of Object.entries(kinds)) {
    const [entry, swatch] = ["span", "i"].map((name) => document.createElement(name));
    swatch.style.background = `var(--${fill})`;
    entry.append(swatch, kind);
    document.querySelector("#timeline .legend").append(entry);
  }
  zoom(0, cycles);
}
