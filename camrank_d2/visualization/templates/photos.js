// The photos, what counts in each at the slider's threshold, and how one is drawn.
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const settings = JSON.parse($("#settings").textContent);
const photos = $$("script.rows").flatMap((script) => JSON.parse(script.textContent));
photos.forEach((photo, number) => (photo.number = number));
const layers = new Set(["instances"]);
let threshold = settings.threshold;

// Outlines are most of the page's size, so they are parsed only for the photos that are shown.
const chunks = $$("script.details");
const parsed = [];
function details(photo) {
  const chunk = Math.floor(photo.number / settings.chunk);
  parsed[chunk] ??= JSON.parse(chunks[chunk].textContent);
  return (photo.details ??= parsed[chunk][photo.number % settings.chunk]);
}

// A candidate is `out` if a person has checked its photo and did not keep it.
const counts = (found) => (found.verdict ? found.verdict !== "rejected" : !found.out && found.score >= threshold);
const counted = (photo) => (photo.objects ?? []).filter(counts);
const unread = (photo) => Boolean(photo.unread);
const titleOf = (photo) => ("seconds" in photo ? `${photo.path} at ${photo.seconds} s` : photo.path);
const labelsOf = (photo) => [...new Set(counted(photo).map((found) => found.label).filter(Boolean))];
const thousands = new Intl.NumberFormat("en").format;
const plural = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;

// Rounded down, and to as many places as the threshold has, so that it never seems to cross it.
const places = Math.min(Math.max(String(settings.threshold).length - 2, 2), 4);
const scoreText = (score) => (Math.floor(score * 10 ** places + 1e-6) / 10 ** places).toFixed(places);

function statusOf(photo) {
  if (photo.objects?.some(counts)) return "found";
  return photo.checked ? "empty" : (photo.status ?? "empty");
}

// The least or greatest of the objects' values, or undefined.
function extreme(pick, objects, value) {
  const values = objects.map(value).filter((each) => each !== undefined);
  return values.length ? pick(...values) : undefined;
}
const topScore = (photo) =>
  extreme(Math.max, photo.objects ?? [], (f) => (f.verdict === "rejected" || f.out ? undefined : f.score));
const searchTime = (photo) => extreme(Math.max, counted(photo), (found) => found.time);

// The chance of each way in which the model's answer is wrong, at the slider's threshold.
function risksOf(photo) {
  const right = [1, 1];
  for (const { risks, score } of photo.objects ?? []) {
    const side = score >= threshold ? 0 : 1;
    if (risks) right[side] *= 1 - risks[side];
  }
  return [1 - right[0], 1 - right[1], photo.unseen];
}
const REASONS = ["an outline may be wrong", "a weak candidate may be an animal", "an animal may be unseen"];
// Folders of earlier versions have only the doubt at the model's own threshold.
const doubtOf = (photo) =>
  "unseen" in photo ? 1 - risksOf(photo).reduce((right, risk) => right * (1 - risk), 1) : photo.doubt;
function reasonFor(photo) {
  if (!("unseen" in photo) || doubtOf(photo) < settings.doubtful) return undefined;
  const risks = risksOf(photo);
  return REASONS[risks.indexOf(Math.max(...risks))];
}

// Strings among the children become text nodes, so a name or label is never read as markup.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function fileOf(photo, folder) {
  if (settings.editing) return `files/${folder}/${photo.number}`;
  return `${folder}/${details(photo).url}.${folder === "preview" ? "jpg" : "png"}`;
}

// One of the `count` pictures that lie side by side in a file.
function part(photo, href, place = 0, count = 1) {
  const [width, height] = details(photo).size;
  const whole = { href, x: -place * width, width: count * width, height };
  return shape("svg", { width, height }, shape("image", { ...whole, preserveAspectRatio: "none" }));
}

// A photo's pixels. Folders of format 1 keep the maps in the preview, as `views`.
function pixels(photo, kind) {
  const { views, layers: maps = [] } = details(photo);
  const [folder, parts] = views ? ["preview", views] : kind === "photo" ? ["preview", [kind]] : ["layers", maps];
  const place = parts.indexOf(kind);
  return place < 0 ? [] : [part(photo, fileOf(photo, folder), place, parts.length)];
}

function line(d, colour, className) {
  const edge = parseInt(colour.slice(1, 3), 16) < 64 ? "edge dark" : "edge";
  const paths = [{ class: edge }, { class: "line", stroke: colour }];
  return shape("g", { class: className }, ...paths.map((path) => shape("path", { d, ...path })));
}

const objectsOf = (photo) =>
  (photo.objects ?? []).map((found, id) => ({ ...found, ...details(photo).objects[id], id }));
// Those that count, and those that a person rejected. The others are weak candidates.
const isShown = (found) => Boolean(found.verdict) || counts(found);
const shownObjects = (photo) => objectsOf(photo).filter(isShown);

function overlay(photo, objects, chosen) {
  const { mask, size } = details(photo);
  const outlines = (layers.has("instances") ? objects : []).map((found) => {
    const className = `object ${found.verdict ?? (counts(found) ? "" : "weak")} ${found.id === chosen ? "chosen" : ""}`;
    const colour = found.verdict === "rejected" ? "#ff8a80" : settings.ranks[(counts(found) && found.rank) || 0].colour;
    return line(found.outline, colour, className);
  });
  const maps = ["fixation", "uncertainty"].flatMap((kind) => (layers.has(kind) ? pixels(photo, kind) : []));
  return [
    ...(maps.length ? [shape("rect", { class: "dim", width: size[0], height: size[1] }), ...maps] : []),
    ...(mask && layers.has("mask") ? [line(mask, "#ffffff", "mask")] : []),
    ...outlines.reverse(),
  ];
}

function picture(box, label, ...children) {
  const attributes = { class: "picture", viewBox: box.join(" "), role: "img", "aria-label": label };
  return shape("svg", attributes, ...children);
}

// The weak candidates show where to look, if the photo is empty or they are why it is in doubt.
function thumbnail(photo) {
  const withWeak = !counted(photo).length || (!photo.checked && reasonFor(photo) === REASONS[1]);
  const objects = objectsOf(photo).filter((found) => counts(found) || (withWeak && !found.verdict && !found.out));
  return picture([0, 0, ...details(photo).size], "", ...pixels(photo, "photo"), ...overlay(photo, objects));
}

function figure(label, value, className = "") {
  return make("span", { className: `figure ${className}` }, `${label} `, make("b", {}, value));
}

function named(found) {
  const rank = settings.ranks[found.rank ?? 0];
  const name = [found.label, (found.rank || !found.label) && rank.name].filter(Boolean).join(", ");
  return [make("i", { className: "swatch", style: `background: ${rank.colour}` }), name];
}

// What is known of a whole photo. `sorted` is the key of the figure that the list is ordered by.
function facts(photo, sorted) {
  const mark = (key) => (key === sorted ? "sorted" : "");
  const values = settings.values.filter(({ key }) => photo.values?.[key] !== undefined);
  return [
    photo.checked && make("span", { className: "chip checked" }, "✓ checked"),
    "doubt" in photo && figure("doubt", doubtOf(photo).toFixed(2), mark("doubt")),
    !photo.checked && reasonFor(photo) && make("span", { className: "quiet reason" }, reasonFor(photo)),
    photo.full && make("span", { className: "chip" }, "at the limit of objects; there may be more"),
    ...values.map(({ key, label }) => figure(label, photo.values[key].toFixed(3), mark(key))),
    photo.taken &&
      figure(photo.file_time ? "file saved" : "taken", photo.taken.slice(0, 19).replace("T", " "), mark("taken")),
  ].filter(Boolean);
}
