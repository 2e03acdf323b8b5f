"""`hive compare`: configurations of the one loop on the same tasks, scored against their keys."""
