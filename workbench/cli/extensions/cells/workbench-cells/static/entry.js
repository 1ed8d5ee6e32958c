// A JupyterLab extension that imports nothing, and so needs no build. When Apply is chosen in the
// panel of a %%workbench cell, it puts the edits into the notebook's own cells: all, or none.

(() => {
  // Only a click in this browser edits. A reload, or a colleague's click, shows the same output.
  const asked = new WeakSet();

  function onClick(event) {
    const panel = event.target.closest?.(".wb-apply-cells")?.closest(".wb");
    if (panel) asked.add(panel);
  }

  function onCells(app, { target }) {
    if (!asked.delete(target.closest(".wb"))) return;
    const notebook = [...app.shell.widgets("main")].find((each) => each.node.contains(target));
    if (!notebook?.model?.cells) return;
    const say = (text) => (target.querySelector("[role=status]").textContent = text);
    const cells = [...notebook.model.cells].filter((cell) => cell.type === "code");
    const found = new Map();
    for (const edit of JSON.parse(target.dataset.cells)) {
      const alike = cells.filter((cell) => cell.sharedModel.getSource() === edit.before);
      const ran = alike.find((cell) => `In [${cell.executionCount}]` === edit.name);
      const cell = ran ?? (alike.length === 1 ? alike[0] : null);
      if (!cell || found.has(cell)) {
        return say(`${edit.name} is no longer as it was run, so no cell was edited. Copy this one.`);
      }
      found.set(cell, edit);
    }
    for (const [cell, edit] of found) cell.sharedModel.setSource(edit.after);
    const names = [...found.values()].map((edit) => edit.name).join(", ");
    const undo = "Ctrl+Z in a cell takes its edit back.";
    say(`Edited in your notebook: ${names}. ${target.dataset.next} ${undo}`);
    target.classList.add("wb-applied");
  }

  function activate(app) {
    document.addEventListener("click", onClick, true);
    document.addEventListener("wb-cells", (event) => onCells(app, event));
  }

  const plugin = { id: "workbench-cells:plugin", autoStart: true, activate };
  window._JUPYTERLAB = window._JUPYTERLAB || {};
  window._JUPYTERLAB["workbench-cells"] = {
    init: async () => {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
