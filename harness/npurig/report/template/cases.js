// The list of all cases. Only a page of them is ever in the document, and always as text.
const PAGE = 100;
const { rows, runs, words } = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filter");
const body = document.getElementById("rows");
const more = document.getElementById("more");
let matches = [];

function append(parent, tag, text, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function showMore() {
  for (const [name, , run, status, message, rerun] of matches.slice(body.rows.length, body.rows.length + PAGE)) {
    const row = body.insertRow();
    append(row, "td", words[status], `${status} whole`);
    const cell = append(row, "td", name);
    if (message) append(cell, "div", message, "quiet");
    if (rerun) append(cell, "pre", rerun, "command");
    append(row, "td", runs[run], "quiet whole");
  }
  more.hidden = body.rows.length === matches.length;
  document.getElementById("shown").textContent = `${body.rows.length} of ${matches.length}`;
}

function filter() {
  const wanted = Object.fromEntries(new FormData(form));
  const text = wanted.text.toLowerCase();
  const allows = (key, value) => wanted[key] === "" || wanted[key] === String(value);
  matches = rows.filter(([name, suite, run, status, message]) =>
    allows("suite", suite) && allows("run", run) && allows("status", status) &&
    `${name}\n${message}`.toLowerCase().includes(text));
  body.replaceChildren();
  showMore();
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
document.addEventListener("click", ({ target }) => {
  if (!target.matches("#matrix a, #changes a")) return;
  form.reset();
  for (const [key, value] of Object.entries(target.dataset)) form.elements[key].value = value;
  filter();
});
filter();
