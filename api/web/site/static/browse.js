// Datasette's own templates leave these without a name, and its query results out of the tab order.
for (const region of document.querySelectorAll(".table-wrapper")) {
  Object.assign(region, { tabIndex: 0, role: "region", ariaLabel: "Results" });
}
const names = { _filter_column: "Column", _filter_op: "Comparison", _filter_value: "Value", sql: "SQL" };
for (const [name, label] of Object.entries(names)) {
  for (const field of document.querySelectorAll(`[name^=${name}]`)) field.ariaLabel = label;
}
