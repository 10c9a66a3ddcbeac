"""The automatic run: the zoo, its cost model, the scheduler, tuning and the final blends."""
