"""One file per rule. Each has a function `check`, which gets a Subject and yields warnings."""
