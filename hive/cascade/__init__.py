"""The loop, and the scheduler that batches it: pure logic over the interfaces in core."""
