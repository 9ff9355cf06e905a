"""Act: create Jobs, and take back those that are no longer wanted."""
