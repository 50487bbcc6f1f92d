// Ranks that fork.
