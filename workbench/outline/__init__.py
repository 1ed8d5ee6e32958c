"""A job as plain data: what was captured of it, its outline, its texts and worker requests."""
