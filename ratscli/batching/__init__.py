"""Many fits at once: `batch`, its result cache, and the executors that `power` also uses."""
