#pragma once

// The page's style and script. Nothing from a model ever goes into either.

#include <string_view>

namespace lamina {

inline constexpr std::string_view kPageStyle = R"css(
* { box-sizing: border-box }
body { margin: 0; height: 100vh; display: flex; font: 14px/1.45 system-ui, sans-serif;
       color: #18181b; background: #fafafa }
aside { flex: 0 0 min(31em, 50%); padding: 1.1em 1.3em; overflow: auto; background: white;
        border-right: 1px solid #d4d4d8; overflow-wrap: anywhere }
main { flex: 1; min-width: 0; display: flex; flex-direction: column; position: relative }
nav { display: flex; gap: .5em; align-items: center; padding: .6em 1em; background: white;
      border-bottom: 1px solid #d4d4d8 }
nav input, nav button { font: inherit; padding: .25em .7em }
nav input { flex: 1; min-width: 0 }
h1 { font-size: 1.25em; margin: 0 }
h2 { font-size: .85em; margin: 1.5em 0 .5em; color: #52525b; text-transform: uppercase }
h3 { font-size: 1em; margin: 0 }
p { margin: .25em 0 }
.quiet, #matches { color: #52525b }
.why { color: #9a3412 }
.fix { color: #166534; font-weight: 600 }
.bar { display: flex; height: 1em; margin: .7em 0; border-radius: .3em; overflow: hidden }
.bar span { min-width: 2px }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: .2em;
       outline: 1px solid #71717a }
[data-layers] { display: block; width: 100%; margin: .4em 0; padding: .5em .8em; font: inherit;
                text-align: left; color: inherit; background: none; cursor: pointer;
                border: 1px solid #d4d4d8; border-radius: .4em }
[data-layers]:hover { background: #f4f4f5 }
#graph { flex: 1; overflow: auto; padding: 1em 29em 1em 1em; display: flex }
#graph svg { flex: none; margin: 0 auto }
#graph text { font: 12px Helvetica, Arial, sans-serif; text-anchor: middle }
.node path, .port path { stroke: #52525b }
.edge path { fill: none; stroke: #71717a; marker-end: url(#head) }
#graph .edge text { font-size: 11px; text-anchor: start }
.shared path { stroke-dasharray: 5 3 }
.copy path { stroke: #c2410c; stroke-width: 2.5 }
.copy text { fill: #c2410c }
.node { cursor: pointer }
.node.dim { opacity: .3 }
.node.chosen path { stroke: #18181b; stroke-width: 3 }
section { position: absolute; right: 1.5em; bottom: 1em; width: min(27em, 80%); max-height: 45%;
          overflow: auto; padding: .8em 1em; background: white; border-radius: .5em;
          box-shadow: 0 2px 12px #0004; overflow-wrap: anywhere }
)css";

inline constexpr std::string_view kPageScript = R"js(
const byId = id => document.getElementById(id);
const details = [...document.querySelectorAll("section")];
const nodes = details.map((_, index) => byId("layer" + index));
let marked = [], turn = 0;

function choose(index) {
  details.forEach((detail, other) => {
    detail.hidden = other !== index;
    nodes[other].classList.toggle("chosen", other === index);
  });
}
function reveal(index) {
  choose(index);
  if (index < 0) return;
  const graph = byId("graph"), view = graph.getBoundingClientRect();
  const box = nodes[index].getBoundingClientRect();
  graph.scrollBy(box.x + box.width / 2 - view.x - view.width / 3, box.y - view.y - view.height / 3);
}
function mark(indices) {
  const wanted = new Set(indices);
  marked = indices ?? [];
  turn = 0;
  nodes.forEach((node, index) => node.classList.toggle("dim", !!indices && !wanted.has(index)));
  byId("matches").textContent = indices ? marked.length + " of " + nodes.length : "";
  reveal(marked[0] ?? -1);
}
function zoom(factor) {
  const svg = document.querySelector("#graph svg"), box = svg.getBoundingClientRect();
  svg.style.width = box.width * factor + "px";
  svg.style.height = box.height * factor + "px";
  reveal(details.findIndex(detail => !detail.hidden));
}

nodes.forEach((node, index) => node.addEventListener("click", () => choose(index)));
byId("graph").onclick = event => { if (!event.target.closest(".node")) choose(-1); };
const groups = [...document.querySelectorAll("[data-layers]")];
const layersOf = group => group.dataset.layers.trim().split(" ").map(Number);
for (const group of groups) group.onclick = () => mark(layersOf(group));
byId("search").oninput = event => {
  const query = event.target.value.toLowerCase();
  const matches = index => details[index].textContent.toLowerCase().includes(query);
  mark(query ? [...details.keys()].filter(matches) : null);
};
const next = () => marked.length && reveal(marked[++turn % marked.length]);
byId("next").onclick = next;
byId("search").onkeydown = event => { if (event.key === "Enter") next(); };
document.onkeydown = event => { if (event.key === "Escape") mark(null); };
byId("in").onclick = () => zoom(1.4);
byId("out").onclick = () => zoom(1 / 1.4);
if (groups.length) reveal(layersOf(groups[0])[0]);
)js";

}  // namespace lamina
