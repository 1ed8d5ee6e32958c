"""Small helpers that every layer may use: files, folders, the machine and the log."""
