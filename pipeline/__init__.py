"""Events, the store and the engine: the pure core that every command drives."""
