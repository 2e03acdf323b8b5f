"""What a task file would take: each task's path, and its time and cost as a pilot on this machine tells."""
