"""Records which call in the user's source made each part of a training job."""
