// The start of the page: its content security policy and its style sheet. The colours of the runs
// are from Okabe and Ito's palette for colour-blind readers, and the shades differ in lightness.
#pragma once

namespace gloo_rocm::bench::html {

inline constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --note: #59636e; --line: #dde2e7;
  --worse: #b23c00; --better: #0067a5 }
[class^=shade] { --text: var(--ink); fill: var(--shade) }
.shade0 { --shade: #9ccbea }
.shade1 { --shade: #e9edf1 }
.shade2 { --shade: #fee0a6 }
.shade3 { --shade: #fba94e }
.shade4 { --shade: #c44a06; --text: var(--page) }
.shade5 { --shade: #7a1712; --text: var(--page) }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e6eaee; --note: #9ba6b2; --line: #333b45; --worse: #ff9d5c;
    --better: #56b4e9 }
  .shade0 { --shade: #15537d }
  .shade1 { --shade: #2a313a }
  .shade2 { --shade: #5e4318 }
  .shade3 { --shade: #99520c }
  .shade4 { --shade: #f0852b }
  .shade5 { --shade: #ffd596 }
}
body { max-width: 1120px; margin: 0 auto; padding: 4px 16px 32px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 22px }
h2 { font-size: 17px; margin: 24px 0 8px; padding-top: 12px; border-top: 1px solid var(--line) }
h3 { font-size: 14px; margin: 4px 0 }
p, ul, details { margin: 8px 0 }
summary { cursor: pointer }
.columns { display: flex; flex-wrap: wrap; gap: 12px 24px }
.columns > * { flex: 1 1 440px; min-width: 0; margin: 0 }
.columns > :is(figure, div) { flex-basis: auto }
.columns > .chart { flex: 0 1 548px }
.chart svg { width: 100% }
article { padding: 8px 12px; border: 1px solid var(--line); border-radius: 6px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 1px 12px; margin: 0 }
dd { margin: 0; max-height: 15em; overflow-y: auto }
dt, th, .note, .scale { color: var(--note) }
.scroll { overflow-x: auto }
table { border-collapse: collapse; margin: 6px 0; font-variant-numeric: tabular-nums }
th, td { padding: 2px 0 2px 20px; border-bottom: 1px solid var(--line); text-align: right;
  white-space: nowrap }
th:first-child, td:first-child { padding-left: 0; text-align: left }
.wrap { white-space: normal; min-width: 9em }
.worse { color: var(--worse) }
.better { color: var(--better) }
.alert { padding: 8px 12px; border-radius: 6px; background: #b3001b; color: #fff; font-weight: 700 }
figcaption { font-weight: 600 }
text { fill: var(--text, var(--note)); font-size: 12px; dominant-baseline: central }
.grid { stroke: var(--line) }
.frame { fill: none; stroke: var(--ink); stroke-width: 2 }
.legend > span { display: inline-block; margin-right: 20px }
.curve { fill: currentColor }
.curve polyline { fill: none; stroke: currentColor; stroke-width: 1.75 }
.run0 { color: var(--better) }
.run1 { color: #e07000; stroke-dasharray: 6 3 }
.run2 { color: #009e73; stroke-dasharray: 2 2 }
.run3 { color: #cc79a7; stroke-dasharray: 8 2 2 2 }
.run4 { color: var(--ink); stroke-dasharray: 12 4 }
.run5 { color: #b09000; stroke-dasharray: 2 5 }
path[class^=shade] { shape-rendering: crispEdges }
.scale { font-size: 12px }
.scale span { display: inline-block; padding: 1px 6px; background: var(--shade); color: var(--text) }
</style>
)";

}  // namespace gloo_rocm::bench::html
