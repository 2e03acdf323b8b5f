"""The loop, its policy, the solvers for models, and the scheduler that batches them. Start with loop.py."""
