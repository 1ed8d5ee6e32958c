"""The panel: the checklist beside its results. It only calls the Workbench and draws."""
