"""Files that come with a task: reading them, and keeping them with its run."""
