// A JupyterLab extension that imports nothing, and so needs no build. Only `workbench lab SCRIPT`
// loads it. It runs the notebook that the command wrote, unless its kernel has done so already.

(() => {
  const NOTEBOOK = "workbench-panel.ipynb";

  async function run(app) {
    await app.restored;
    const panel = await app.commands.execute("docmanager:open", { path: NOTEBOOK });
    await panel.context.ready;
    await panel.sessionContext.ready;
    const question = { code: "", silent: true, user_expressions: { ran: "bench" } };
    const reply = await panel.sessionContext.session.kernel.requestExecute(question).done;
    if (reply.content.user_expressions.ran.status !== "ok") {
      app.shell.collapseLeft();
      app.shell.activateById(panel.id);
      await app.commands.execute("notebook:run-cell");
      await panel.context.save(); // so that a reload finds the panel
    }
  }

  const plugin = { id: "workbench-autorun:plugin", autoStart: true, activate: (app) => void run(app) };
  window._JUPYTERLAB = window._JUPYTERLAB || {};
  window._JUPYTERLAB["workbench-autorun"] = {
    init: async () => {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
