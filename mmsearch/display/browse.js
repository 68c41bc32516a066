// The front end of browse(). Text only ever becomes text nodes, and each control holds its own hit.

// Milliseconds before the kernel is asked. Marks wait longest, so that the grid stays still
// while several are made.
const PAUSE = { typing: 300, marking: 900, stepping: 100 };
const BLANK = { query: "", start: "", end: "", folder: "", byDate: false, good: [], bad: [], offset: 0 };
const MARKS = { Good: "good", Bad: "bad", Select: "selected" };

function element(tagAndClass, properties, ...children) {
  const [tag, className = ""] = tagAndClass.split(".");
  return fill(Object.assign(document.createElement(tag), { className }, properties), ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(2).filter(Boolean));
  return parent;
}

const button = (label, onclick, more) => element("button", { onclick, ...more }, label);
const line = (...children) => element("div", {}, ...children);
const faint = (text) => element("span.faint", {}, text);
const wordsOf = (query) => query.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join(" ") ?? "";

function render({ model, el }) {
  const asked = { ...BLANK, ...model.get("_asked") };
  const marksOfQueries = new Map(); // so that a slip of the finger loses none
  const pictures = new Map(); // by key, for the marks
  let page = {};
  let opened = null; // the close-up's hit, with the page that it was opened from

  // Only the latest request of each kind is answered.
  const requests = {};
  function request(action, details, pause, then) {
    clearTimeout(requests[action]?.timer);
    const ticket = Math.random().toString(36);
    const timer = setTimeout(() => model.send({ action, details, ticket }), pause);
    requests[action] = { ticket, timer, then };
  }
  function receive({ ticket, reply }) {
    Object.values(requests).find((each) => each.ticket === ticket)?.then(reply);
  }
  function store(name, value) {
    model.set(name, value);
    model.save_changes();
  }

  // Searching

  const boxes = Object.entries({
    query: "Describe a photo", start: "From: 2024-06", end: "To: 2024-08-31", folder: "Folder",
  }).map(([name, placeholder]) => element(`input.${name}`, {
    name, placeholder, ariaLabel: placeholder, value: asked[name], maxLength: 1000, autocomplete: "off",
    oninput: ({ target }) => target.value.trim() !== asked[name]
      && search({ [name]: target.value.trim(), offset: 0 }, PAUSE.typing),
  }));
  const order = element("select", {
    ariaLabel: "Order", onchange: () => search({ byDate: order.selectedIndex === 1, offset: 0 }),
  }, new Option("Best first"), new Option("All matches by date"));
  const previous = button("Previous", () => search({ offset: page.previous }), { className: "repeats" });
  const next = button("Next", () => search({ offset: page.next }), { className: "repeats" });
  const status = element("span.status", { role: "status" });
  const grid = element("div.grid");

  function search(change, pause = 0, then = () => {}) {
    if ("query" in change) {
      marksOfQueries.set(wordsOf(asked.query), { good: asked.good, bad: asked.bad });
      Object.assign(asked, { good: [], bad: [] }, marksOfQueries.get(wordsOf(change.query)));
    }
    const isMark = !("offset" in change);
    Object.assign(asked, change);
    store("_asked", { ...asked });
    for (const box of boxes) if (box.value.trim() !== asked[box.name]) box.value = asked[box.name];
    order.selectedIndex = asked.byDate && asked.query ? 1 : 0;
    order.disabled = !asked.query;
    root.ariaBusy = "true";
    fill(status, "Searching…");
    showMarks();
    request("page", { ...asked }, pause, (reply) => {
      showPage(reply, isMark ? grid.scrollTop : 0);
      then();
    });
  }

  function showPage(reply, scrollTop) {
    page = { hits: [], tags: [], ...reply, good: asked.good, bad: asked.bad };
    asked.offset = page.offset ?? 0;
    previous.disabled = page.previous == null;
    next.disabled = page.next == null;
    root.ariaBusy = "false";
    fill(status, page.status, page.reading && faint(` · ${page.reading}`)).title = status.textContent;
    const nearest = page.nearest && button("Show the nearest", () => search({ ...page.nearest, offset: 0 }));
    const note = page.problem ?? (page.hits.length || page.tags.length ? null : page.note ?? page.reading);
    fill(grid, note && element("div.note", {}, line(note), nearest), page.tags.map(tagTile), page.hits.map(hitTile));
    grid.scrollTop = scrollTop;
    showMarks();
  }

  const picture = ({ picture: src, unseen = "no picture" }) => (src ? element("img", { src, alt: "" }) : faint(unseen));

  function tagTile(tag) {
    const choose = () => search({ query: tag.tag, offset: 0 });
    return element("button.mmsearch-tag", { onclick: choose }, element("div.frame", {}, picture(tag)),
      element("div.ends", {}, element("b", {}, tag.tag), faint(tag.share)));
  }

  function hitTile(hit) {
    const badges = [hit.moment && `▸ ${hit.moment}`, hit.confidence != null && `${Math.round(100 * hit.confidence)}%`];
    return element("div.mmsearch-hit", { hit },
      element("button.frame", { ariaLabel: `Open ${hit.name}`, onclick: () => open(hit, page) }, picture(hit),
        element("div.badges", {}, badges.map((text) => text && element("span", {}, text)))),
      element("div.marks", {}, markButtons(hit)),
      element("div", { title: hit.name }, hit.name),
      element("div.ends", {}, element("b", {}, hit.score?.toFixed(3)), faint(hit.day)),
      hit.matched && element("div.faint", { title: hit.matched }, hit.matched));
  }

  // Marks and the selection

  const marked = (mark) => (mark === "selected" ? model.get("_selection") : asked[mark]);
  const has = (mark, hit) => marked(mark).some(({ id }) => id === hit.id);
  const others = (mark, hit) => marked(mark).filter(({ id }) => id !== hit.id);
  const markButtons = (hit) => Object.entries(MARKS).map(([label, mark]) =>
    button(label, () => toggle(mark, hit), { className: mark, mark, hit }));

  function remember({ key, id, name, picture }) {
    if (picture) pictures.set(key, picture);
    return { key, id, name };
  }

  function toggle(mark, hit) {
    const hits = has(mark, hit) ? others(mark, hit) : [...marked(mark), remember(hit)];
    if (mark !== "selected") {
      search({ good: others("good", hit), bad: others("bad", hit), [mark]: hits }, PAUSE.marking);
      return;
    }
    select(hits);
    if (root.ariaBusy === "true") search({}, PAUSE.marking);
  }

  function select(hits) {
    store("_selection", hits);
    fill(outcome);
  }

  const steering = element("div.group");
  const selection = element("div.chips");
  const outcome = element("span.outcome", { role: "status" });
  const target = element("input", {
    placeholder: "Copy to this folder", onkeydown: ({ key }) => key === "Enter" && copy(),
  });
  const copier = button("", copy);
  const basket = element("div.group", {}, selection, target, copier, button("Select none", () => select([])));

  function copy() {
    const folder = target.value.trim();
    fill(outcome, folder ? "Copying…" : "Type the folder to copy them to.");
    if (!folder) return;
    request("copy", { folder, tiles: marked("selected") }, 0, (reply) => fill(outcome, reply.problem ?? reply.status));
  }

  function chips(mark) {
    return marked(mark).toReversed().map((hit) => element(`button.${mark}`, {
      title: `Unmark ${hit.name}`, ariaLabel: `Unmark ${hit.name}`, onclick: () => toggle(mark, hit),
    }, picture({ picture: pictures.get(hit.key), unseen: hit.name })));
  }

  function showMarks() {
    for (const each of root.querySelectorAll(".marks button")) each.ariaPressed = has(each.mark, each.hit);
    const count = marked("selected").length;
    const clear = button("Clear marks", () => search({ good: [], bad: [] }));
    const hint = !count && faint("Good and Bad steer the search. Select collects photos to copy.");
    fill(steering, asked.good.length + asked.bad.length ? [element("div.chips", {}, chips("good"), chips("bad")), clear] : hint);
    fill(selection, chips("selected"));
    fill(copier, `Copy ${count} selected`);
    basket.hidden = !count;
  }

  // The close-up lies over the grid, which so keeps its place.

  const closeUp = element("div.mmsearch-close-up", { hidden: true, tabIndex: -1, role: "dialog", onkeydown: pressed });

  function open(hit, from, played = 0) {
    opened = { hit, from };
    const stage = element("div.stage", {}, picture(hit));
    const details = element("div.details", {}, element("h3", {}, hit.name));
    const place = from.hits.indexOf(hit);
    const bar = element("div.bar", {}, button("Back", close, { title: "Esc" }),
      button("←", () => step(-1), { className: "repeats", ariaLabel: "Earlier hit", disabled: !place && from.previous == null }),
      button("→", () => step(1), { className: "repeats", ariaLabel: "Later hit", disabled: place === from.hits.length - 1 && from.next == null }),
      element("div.marks", {}, markButtons(hit)), button("More like this", () => moreLike(hit)));
    fill(closeUp, bar, element("div.body", {}, stage, details)).hidden = false;
    main.inert = true;
    closeUp.focus({ preventScroll: true });
    closeUp.scrollIntoView({ block: "nearest" });
    showMarks();
    request("open", { tile: remember(hit), played }, PAUSE.stepping, (reply) => {
      if (opened?.hit !== hit) return;
      if (reply.picture) fill(stage, picture(reply));
      if (reply.clip) fill(stage, element("video", { src: reply.clip, controls: true, autoplay: true }));
      if (reply.playOn) bar.append(button("Play on", () => open(hit, from, reply.playOn)));
      const searched = page.hits.some(({ key }) => key === hit.key) ? page : from;
      const facts = Object.entries(reply.facts ?? {}).map(([name, value]) => line(faint(`${name}: `), value));
      fill(details, details.firstChild, reply.problem && line(reply.problem), reply.reasons && why(reply, searched),
        element("section", {}, facts));
    });
  }

  function why({ reasons, figures, words }, { good, bad }) {
    const names = (hits) => hits.map(({ name }) => name).join(", ");
    const word = ([text, gain, colour]) =>
      element("span.mmsearch-word", { style: `background:${colour}` }, `${text} `, element("small", {}, gain.toFixed(1)));
    const rows = Object.entries(words).map(([name, row]) => line(line(faint(name)), row.map(word)));
    return element("section", {}, element("b", {}, "Why it matched"), reasons.map((text) => line(text)),
      good.length && line(`Its likeness to ${names(good)}, marked Good, counts for it.`),
      bad.length && line(`Its likeness to ${names(bad)}, marked Bad, counts against it.`),
      element("details", {}, element("summary", {}, "The figures"), figures.map((text) => line(text)),
        rows, rows.length && line(faint("The photo makes blue words likelier, and orange words less likely."))));
  }

  function step(by) {
    const { hit, from } = opened;
    const neighbour = from.hits[from.hits.indexOf(hit) + by];
    const offset = by > 0 ? from.next : from.previous;
    if (neighbour) open(neighbour, from);
    else if (offset != null) search({ offset }, 0, () => opened && page.hits.length && open(page.hits.at(by > 0 ? 0 : -1), page));
  }

  function close() {
    const tile = [...grid.children].find(({ hit }) => hit?.id === opened.hit.id);
    opened = null;
    fill(closeUp).hidden = true; // which also ends a video's sound
    main.inert = false;
    tile?.firstChild.focus();
  }

  function moreLike(hit) {
    close();
    search({ good: [remember(hit)], bad: [], byDate: false, offset: 0 });
  }

  function pressed(event) {
    const mark = { g: "good", b: "bad", s: "selected" }[event.key];
    const action = mark ? () => toggle(mark, opened.hit)
      : { ArrowLeft: () => step(-1), ArrowRight: () => step(1), Escape: close }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  const main = element("div.main", {}, element("div.bar", {}, boxes, order),
    element("div.tray", {}, steering, basket), element("div.pager", {}, previous, next, status, outcome), grid);
  const root = element("div.mmsearch-browser", {}, main, closeUp);
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take "b" for a new cell
  // A double click is one click: its second would land on whatever the first has put there.
  root.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button:not(.repeats)")) event.stopPropagation();
  }, true);
  el.append(root);
  model.on("msg:custom", receive);
  model.on("change:_selection", showMarks);
  previous.disabled = next.disabled = true;
  search({});
}

export default { render };
