// Sends what the designer does to the server, and shows the HTML that comes back.
// It knows nothing of scans: every number and every shape is the server's.
"use strict";

const page = document.getElementById("page");
const edited = new WeakSet(); // Fields that hold text which has not been sent.
const waiting = [];
let sent = 0;
let done = 0;

// One action is under way at a time, so a dragged slider sends only its newest value.
function act(action) {
  const last = waiting.at(-1);
  if (last?.do === "set" && action.do === "set" && last.key === action.key) waiting.pop();
  waiting.push(action);
  // The image pair may have scrolled the shot away, and is about to be old.
  if (action.do === "set" && page.querySelector(".images img:not(.old)")) {
    document.getElementById("main").scrollTo(0, 0);
  }
  sendNext();
}

function sendNext() {
  if (sent === done && waiting.length) {
    Shiny.setInputValue("action", { ...waiting.shift(), number: ++sent }, { priority: "event" });
  }
  page.setAttribute("aria-busy", sent !== done);
}

// Shiny's own HTML output replaces its elements, which would drop the focus and end a drag.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

function updateChildren(old, fresh) {
  const named = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    const match = node.id ? named.get(node.id) : !next?.id && next;
    if (match && match.parentNode === old && match.nodeName === node.nodeName) {
      while (next !== match) next = removed(next);
      next = match.nextSibling;
      update(match, node);
    } else {
      old.insertBefore(node, next);
      if (node.hasAttribute?.("data-reveal")) reveal(node);
    }
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function reveal(card) {
  const show = () => card.scrollIntoView({ block: "nearest" });
  show();
  card.querySelector("img")?.addEventListener("load", show);
  const first = card.querySelector("input, select");
  first?.focus();
  first?.select?.();
}

// Each field then shows the server's value, so a refused one does not stay beside the numbers.
function resetFields() {
  for (const field of page.querySelectorAll("input:not([type=file]), select")) {
    if (edited.has(field)) continue;
    if (field.type === "checkbox") field.checked = field.defaultChecked;
    else {
      const value = field.defaultValue ?? field.querySelector("[selected]")?.value ?? "";
      if (field.value !== value) field.value = value;
    }
  }
}

class LiveOutput extends Shiny.OutputBinding {
  find(scope) {
    return $(scope).find(".live");
  }
  showProgress() {}
  renderValue(element, html) {
    const template = document.createElement("template");
    template.innerHTML = html;
    updateChildren(element, template.content);
    done = Number(element.firstElementChild.dataset.done);
    sendNext();
    if (sent === done) resetFields();
  }
}
Shiny.outputBindings.register(new LiveOutput(), "twin.live");

function actOn(element) {
  edited.delete(element);
  const value = element.type === "checkbox" ? String(element.checked) : element.value;
  act({ do: element.dataset.do, key: element.dataset.key, value });
}

page.addEventListener("input", ({ target }) => {
  if (target.type === "range") actOn(target);
  else edited.add(target);
});

page.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    drop(target.dataset.role, [...target.files]);
    target.value = "";
  } else if (target.dataset.do && target.type !== "range") actOn(target);
});

page.addEventListener("focusout", ({ target }) => {
  if (target.dataset.do) edited.delete(target);
});

page.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const changed = [...form.elements].filter((field) => edited.delete(field));
  const fields = Object.fromEntries(changed.map((field) => [field.name, field.value]));
  act({ do: form.dataset.do, value: form.elements.value?.value, fields });
});

page.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button || button.getAttribute("aria-disabled") === "true") return;
  if (button.dataset.do) actOn(button);
  if (button.dataset.download) download(button.dataset.download);
});

async function request(address, options) {
  const response = await fetch(address, options);
  if (response.ok) return response;
  act({ do: "refuse", value: await response.text() });
}

async function download(what) {
  while (sent !== done) await new Promise(requestAnimationFrame);
  document.body.classList.add("working");
  const response = await request(`download/${what}`);
  document.body.classList.remove("working");
  if (!response) return;
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition").split('"')[1];
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}

async function drop(role, files) {
  const { mostMb, mostFiles } = page.firstElementChild.dataset;
  const megabytes = files.reduce((sum, file) => sum + file.size, 0) / 1e6;
  if (megabytes > mostMb || files.length > mostFiles) {
    const value = `A drop may have up to ${mostFiles} files and ${mostMb} MB, and this has ${files.length} and ${Math.ceil(megabytes)} MB. Name larger ones in a scenario, and give that to twin explore.`;
    return act({ do: "refuse", value });
  }
  const body = new FormData();
  for (const file of files) body.append("files", file);
  document.body.classList.add("working");
  await request(`drop/${role}`, { method: "POST", body }).catch(() =>
    act({ do: "refuse", value: "Those could not be read. Drop files, and not a folder." }),
  );
  document.body.classList.remove("working");
}

// Files that are dragged over the window meet a zone for each role.
document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) document.body.classList.remove("dragging");
});
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  const role = event.target.closest("[data-role]")?.dataset.role;
  if (role) drop(role, [...event.dataTransfer.files]);
});
