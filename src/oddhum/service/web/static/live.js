// Local times, live regions, deferred fragments and the connection banner.

const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 4000;

export const dateTimeFormat = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "short",
});

function localizeTimes(root) {
  for (const element of root.querySelectorAll("time[datetime]")) {
    const date = new Date(element.dateTime);
    element.title = date.toLocaleString(undefined, { timeZoneName: "short" });
    if (!("relative" in element.dataset)) element.textContent = dateTimeFormat.format(date);
  }
}

// Updates in place, so that focus, selection and a click in progress survive a refresh.
function patchNode(current, next) {
  if (current.isEqualNode(next)) return;
  if (current.nodeName !== next.nodeName || current.id !== next.id) {
    current.replaceWith(next);
  } else if (current.nodeType !== Node.ELEMENT_NODE) {
    current.nodeValue = next.nodeValue;
  } else {
    for (const name of current.getAttributeNames()) {
      if (!next.hasAttribute(name)) current.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) current.setAttribute(name, value);
    const [children, nextChildren] = [[...current.childNodes], [...next.childNodes]];
    nextChildren.forEach((child, index) =>
      children[index] ? patchNode(children[index], child) : current.append(child),
    );
    for (const child of children.slice(nextChildren.length)) child.remove();
  }
}

async function fetchDocument(url, options) {
  const response = await fetch(url, options);
  if (response.redirected) location.reload(); // The session has expired.
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localizeTimes(page);
  return page;
}

async function refreshLiveRegions() {
  const banner = document.getElementById("connection");
  try {
    const url = document.querySelector("main").dataset.refreshUrl || location.href;
    const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
    const page = await fetchDocument(url, { signal });
    const focusedId = document.activeElement?.id;
    for (const region of document.querySelectorAll("[data-live]")) {
      patchNode(region, page.getElementById(region.id));
    }
    if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
    document.title = page.title;
    banner.querySelector("span").textContent = dateTimeFormat.format(new Date());
    banner.hidden = true;
  } catch {
    document.title = "Disconnected · oddhum";
    banner.hidden = false;
  }
  document.body.classList.toggle("disconnected", !banner.hidden);
  setTimeout(refreshLiveRegions, POLL_MILLISECONDS);
}

async function loadFragment(container) {
  try {
    container.replaceChildren(...(await fetchDocument(container.dataset.fragment)).body.children);
  } catch (error) {
    container.querySelector(".empty").textContent =
      `This section could not be loaded (${error.message}). Reload the page to try again.`;
  }
}

localizeTimes(document);
document.querySelectorAll("[data-fragment]").forEach(loadFragment);
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy === "true") event.preventDefault();
  event.target.ariaBusy = "true";
});
if (document.getElementById("connection")) {
  document.querySelector("#connection span").textContent = dateTimeFormat.format(new Date());
  setTimeout(refreshLiveRegions, POLL_MILLISECONDS);
}
