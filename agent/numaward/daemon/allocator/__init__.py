"""The one writer of allocations, and the threads that keep its state current."""
