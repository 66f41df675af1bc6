"""One summary of an experiment for someone who decides, as text, JSON or a page."""
