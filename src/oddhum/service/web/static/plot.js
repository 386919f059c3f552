// SVG axes, shapes and a pointer and keyboard cursor.

const MARGIN = { left: 40, right: 8, top: 10, bottom: 22 };
const DAY_SECONDS = 86400;

export function appendShape(parent, tag, attributes, text) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  if (text !== undefined) shape.textContent = text;
  return parent.appendChild(shape);
}

export function showMessage(container, text) {
  const message = Object.assign(document.createElement("p"), { className: "empty" });
  message.textContent = text;
  container.replaceChildren(message);
  container.onpointermove = container.onkeydown = null;
}

export function computeLinearTicks(low, high) {
  const magnitude = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((n) => n * magnitude).find((size) => (high - low) / size <= 5);
  const ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high; index++) {
    ticks.push([index * step, `${+(index * step).toPrecision(6)}`]);
  }
  return ticks;
}

// Ticks fall on local minutes, hours, midnights or months, also across a change of UTC offset.
export function computeTimeTicks(start, end, width) {
  const spacing = (end - start) / Math.max(2, Math.floor(width / 70));
  const date = new Date(start * 1000);
  const selectStep = (unit, counts) => counts.find((n) => n * unit >= spacing) ?? counts.at(-1);
  let format = { hour: "numeric", minute: "2-digit" };
  let advance;
  date.setHours(0, 0, 0, 0);
  if (end - start < 2 * DAY_SECONDS) {
    const minutes = selectStep(60, [5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720]);
    advance = () => date.setMinutes(date.getMinutes() + minutes);
  } else if (end - start <= 60 * DAY_SECONDS) {
    const days = selectStep(DAY_SECONDS, [1, 2, 3, 5, 7, 10, 15]);
    format = { month: "short", day: "numeric" };
    advance = () => date.setDate(date.getDate() + days);
  } else {
    const months = selectStep(30 * DAY_SECONDS, [1, 2, 3, 4, 6]);
    format = { month: "short", year: "numeric" };
    date.setMonth(0, 1);
    advance = () => date.setMonth(date.getMonth() + months);
  }
  const ticks = [];
  for (; date / 1000 <= end; advance()) {
    if (date / 1000 >= start) ticks.push([date / 1000, date.toLocaleString(undefined, format)]);
  }
  return ticks;
}

export class Plot {
  // Ticks are [value, label] pairs.
  constructor(container, xRange, yRange, xTicks, yTicks) {
    const width = container.clientWidth;
    const height = parseFloat(getComputedStyle(container).minHeight);
    const createScale = ([low, high], from, to) => (value) =>
      from + ((value - low) / (high - low)) * (to - from);
    Object.assign(this, { container, left: MARGIN.left, top: MARGIN.top });
    Object.assign(this, { right: width - MARGIN.right, bottom: height - MARGIN.bottom });
    this.x = createScale(xRange, this.left, this.right);
    this.y = createScale(yRange, this.bottom, this.top);
    container.replaceChildren();
    this.svg = appendShape(container, "svg", { width, height });
    for (const [value, label] of yTicks) {
      this.addHorizontalLine(value, "grid");
      this.add("text", { x: this.left - 7, y: this.y(value) + 4, "text-anchor": "end" }, label);
    }
    for (const [value, label] of xTicks.filter(([value]) => this.x(value) < width - 26)) {
      this.add("text", { x: this.x(value), y: height - 5, "text-anchor": "middle" }, label);
    }
  }

  add(tag, attributes, text) {
    return appendShape(this.svg, tag, attributes, text);
  }

  addHorizontalLine(value, className) {
    const y = this.y(value);
    return this.add("line", { x1: this.left, x2: this.right, y1: y, y2: y, class: className });
  }

  addVerticalLine(value, className) {
    const x = this.x(value);
    return this.add("line", { x1: x, x2: x, y1: this.top, y2: this.bottom, class: className });
  }

  addLine(points) {
    const className = points.length > 1 ? "line" : "line point";
    this.add("path", { d: `M${this.formatPoints(points)}h0`, class: className });
  }

  addBand(upperPoints, lowerPoints, className) {
    const points = this.formatPoints([...upperPoints, ...lowerPoints.toReversed()]);
    this.add("polygon", { points, class: className });
  }

  // Returns the rectangle's attributes, at least 2 pixels wide and inside the axes.
  computeSpan(start, end) {
    const x = Math.min(Math.max(this.x(start), this.left), this.right - 2);
    const width = Math.max(Math.min(this.x(end), this.right) - x, 2);
    return { x, width, y: this.top, height: this.bottom - this.top };
  }

  formatPoints(points) {
    return points.map(([x, y]) => `${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}`).join(" ");
  }

  // The pointer and the arrow keys select one of `values`; `describe(index)` gives its text.
  addCursor(values, describe) {
    const { container } = this;
    const tooltip = container.appendChild(document.createElement("output"));
    let line;
    const select = (index) => {
      line?.remove();
      container.selectedIndex = index;
      tooltip.hidden = values[index] === undefined;
      if (tooltip.hidden) return;
      line = this.addVerticalLine(values[index], "cursor");
      tooltip.textContent = describe(index);
      const x = this.x(values[index]);
      tooltip.style.left = `${x > this.right / 2 ? x - tooltip.offsetWidth - 10 : x + 10}px`;
    };
    container.onpointermove = (event) => {
      const x = event.clientX - container.getBoundingClientRect().left;
      const distances = values.map((value) => Math.abs(this.x(value) - x));
      select(distances.indexOf(Math.min(...distances)));
    };
    container.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const index = (container.selectedIndex ?? values.length) + step;
      if (step) select(Math.min(Math.max(index, 0), values.length - 1));
    };
    container.onpointerleave = container.onblur = () => select(undefined);
    select(container.selectedIndex);
  }
}
