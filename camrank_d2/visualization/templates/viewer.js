// One photo at the size of the window, with zoom, its objects and the layers.
const MOST_ZOOM = 32;
const [viewer, stage] = [$("#viewer"), $("#stage")];
const view = { photo: null, chosen: null, zoom: 1, canvas: null, marks: null, sharp: null };
// review.js adds to these.
const keys = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  "+": () => zoomTo(view.zoom * 1.5),
  "=": () => zoomTo(view.zoom * 1.5),
  "-": () => zoomTo(view.zoom / 1.5),
  0: () => zoomTo(1),
  o: () => setLayer(mainLayer, !layers.has(mainLayer)),
};
const editor = { controls: () => [], drag: () => null };

function openPhoto(photo) {
  const { size } = details(photo);
  const marks = shape("g", {});
  const canvas = picture([0, 0, ...size], titleOf(photo), ...pixels(photo, "photo"), marks);
  Object.assign(view, { photo, chosen: null, canvas, marks, sharp: null });
  stage.replaceChildren(canvas);
  if (!viewer.open) viewer.showModal();
  stage.focus();
  history.replaceState(null, "", linkTo(photo));
  zoomTo(1);
  describe();
  // The wait spares the server the photos that are only passed through.
  if (settings.editing) setTimeout(() => view.canvas === canvas && sharpen(photo, canvas), 150);
}

async function sharpen(photo, canvas) {
  const image = make("img", { src: fileOf(photo, "original") });
  const loaded = await image.decode().then(() => true, () => false);
  if (view.canvas !== canvas) return;
  if (!loaded) return $("#links").append(make("small", {}, "The original was not found, so this is the preview."));
  view.sharp = image.src;
  for (const under of $$("#viewer .picture > svg:first-child")) under.after(part(photo, image.src));
}

function describe() {
  const { photo } = view;
  const { size, outputs = [], source, camera, latitude, longitude } = details(photo);
  const objects = shownObjects(photo);
  if (!objects.some((found) => found.id === view.chosen)) {
    view.chosen = (objects.find((found) => !found.verdict) ?? objects.find(counts))?.id;
  }
  const place = listed.indexOf(photo);
  $("#title").textContent = shortTitle(photo);
  $("#position").textContent = place < 0 ? "" : `${thousands(place + 1)} of ${thousands(listed.length)}`;
  $("#previous").disabled = !neighbour(-1);
  $("#following").disabled = !neighbour(1);
  $("#facts").replaceChildren(make("span", { className: "chip" }, statusOf(photo)), ...facts(photo));
  const weak = objectsOf(photo).filter((found) => !isShown(found));
  $("#objects").replaceChildren(...[...objects, ...weak].map(objectRow));
  const link = (href, label) => make("a", { href, target: "_blank" }, label);
  const original = settings.editing ? fileOf(photo, "original") : source;
  const links = [
    figure("size", size.join(" × ")),
    camera && figure("camera", camera),
    latitude !== undefined && figure("place", `${latitude}, ${longitude}`),
    original && link(original, "original file"),
    ...outputs.map((kind) => link(fileOf(photo, kind), `${kind} map`)),
    link(linkTo(photo), "link to this photo"),
  ];
  $("#links").replaceChildren(...links.filter(Boolean));
  choose(view.chosen);
}

function choose(id) {
  const objects = shownObjects(view.photo);
  view.chosen = id;
  view.marks.replaceChildren(...overlay(view.photo, objects, objects.length > 1 ? id : null));
  $$("#objects li").forEach((row, place) => row.classList.toggle("chosen", objects[place] ? objects[place].id === id : false));
}

function objectRow(found, place) {
  const { photo } = view;
  const [x0, y0, x1, y1] = found.box;
  const side = 1.2 * Math.max(x1 - x0, y1 - y0, 8);
  const [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
  const clean = [...pixels(photo, "photo"), ...(view.sharp ? [part(photo, view.sharp)] : [])];
  const crop = picture([x - side / 2, y - side / 2, side, side], `Zoom to object ${place + 1}`, ...clean);
  if (!isShown(found)) crop.append(line(found.outline, "#ffffff", "mask"));
  const onclick = () => {
    zoomTo((0.8 * Math.min(stage.offsetWidth, stage.offsetHeight)) / side / fit(), [x, y]);
  };
  const range = found.interval ? ` (${found.interval.map((end) => end.toFixed(1)).join(" to ")})` : "";
  const text = make(
    "div",
    {},
    isShown(found) ? make("b", {}, `${place + 1}. `, ...named(found)) : make("b", {}, "Below the threshold"),
    found.verdict !== "added" && figure("score", found.score.toFixed(2)),
    found.rank && figure("rank", `${found.rank} of ${settings.ranks.length - 1}`),
    found.rank && figure("expected rank", found.expected.toFixed(2)),
    "time" in found && figure("search time", `${found.time.toFixed(1)} s${range}`),
    "group" in found && figure("recurs in", plural(recurrences(found.group), "photo")),
    found.verdict && figure("a person", `${found.verdict} it`),
  );
  const className = found.verdict ?? (counts(found) ? "" : "weak");
  const row = make("li", { className }, make("button", { className: "crop", onclick }, crop), text);
  row.append(...editor.controls(found));
  for (const type of ["pointerdown", "focusin"]) row.addEventListener(type, () => isShown(found) && choose(found.id));
  return row;
}

const recurrences = (group) => howMany(photos, (photo) => photo.objects?.some((f) => f.group === group));

function neighbour(direction) {
  let place = listed.indexOf(view.photo);
  do place += direction;
  while (listed[place] && unread(listed[place]));
  return listed[place];
}

function step(direction) {
  const photo = neighbour(direction);
  if (photo) openPhoto(photo);
  return photo;
}

// Screen pixels for each of the photo's, when it is shown whole.
function fit() {
  const [width, height] = details(view.photo).size;
  return Math.min(stage.offsetWidth / width, stage.offsetHeight / height);
}

function toPhoto(clientX, clientY) {
  const { left, top, width } = view.canvas.getBoundingClientRect();
  const scale = width / details(view.photo).size[0];
  return [(clientX - left) / scale, (clientY - top) / scale];
}

// Puts the photo's `point` at `anchor` on the screen. By default the middle stays where it is.
function zoomTo(zoom, point, anchor) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  anchor ??= [left + width / 2, top + height / 2];
  point ??= toPhoto(...anchor);
  view.zoom = Math.max(1, Math.min(zoom, MOST_ZOOM));
  const scale = view.zoom * fit();
  const [across, down] = details(view.photo).size.map((side) => `${side * scale}px`);
  Object.assign(view.canvas.style, { width: across, height: down });
  stage.style.overflow = view.zoom > 1 ? "auto" : "hidden";
  stage.scrollTo(point[0] * scale - anchor[0] + left, point[1] * scale - anchor[1] + top);
}

function setLayer(kind, on) {
  layers[on ? "add" : "delete"](kind);
  for (const box of $$(".layers input")) box.checked = layers.has(box.value);
  if (viewer.open) choose(view.chosen);
  else if (listed.length) show(first);
}

function followLink() {
  const title = new URLSearchParams(location.hash.slice(1)).get("photo");
  const photo = title && photos.find((each) => titleOf(each) === title && !unread(each));
  if (photo) openPhoto(photo);
  else viewer.close();
}

const present = new Set(JSON.parse($("#present").textContent));
const mainLayer = present.has("instances") ? "instances" : "mask";
for (const label of $$(".layers label")) label.hidden = !present.has(label.dataset.layer);
$("#viewer-layers").append($(".layers").cloneNode(true));
for (const box of $$(".layers input")) box.onchange = () => setLayer(box.value, box.checked);
setLayer(scored ? "mask" : mainLayer, true);

stage.onwheel = (event) => {
  event.preventDefault();
  const anchor = [event.clientX, event.clientY];
  zoomTo(view.zoom * 2 ** (-event.deltaY / (event.ctrlKey ? 60 : 300)), toPhoto(...anchor), anchor);
};
stage.onpointerdown = (start) => {
  if (start.button || start.target === stage) return;
  const pan = start.pointerType === "mouse" && { move: (e) => stage.scrollBy(-e.movementX, -e.movementY) };
  const drag = editor.drag(start) ?? pan;
  if (!drag) return;
  stage.setPointerCapture(start.pointerId);
  stage.onpointermove = drag.move;
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    drag.end?.(event);
  };
};
document.onkeydown = (event) => {
  const typing = event.target.matches("input[type=text], input[type=search]");
  const action = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!viewer.open || typing || !action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event);
};
viewer.onclose = () => {
  if (viewer.open) return;
  history.replaceState(null, "", location.pathname);
  list(first);
  if (listed.includes(view.photo)) show(listed.indexOf(view.photo));
  $$("#cards a").find((link) => link.hash === linkTo(view.photo))?.focus();
};
$("#close").onclick = () => viewer.close();
$("#previous").onclick = keys.ArrowLeft;
$("#following").onclick = keys.ArrowRight;
$("#zoom-in").onclick = keys["+"];
$("#zoom-out").onclick = keys["-"];
window.onresize = () => viewer.open && zoomTo(view.zoom);
window.onhashchange = followLink;
