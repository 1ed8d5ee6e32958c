"""Records a run of a script for the judge, in lockstep with a run of another version."""
