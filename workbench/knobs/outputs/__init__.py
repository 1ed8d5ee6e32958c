"""Changes to what a script logs, saves or ends with. A tuning only offers them."""

GROUP = "Logs, checkpoints and stopping"
