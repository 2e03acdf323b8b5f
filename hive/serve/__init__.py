"""The ways in which other programs reach the loop: HTTP, MCP, a planner, and Ray."""
