"""Draft timing labels from what the listener said next."""
