"""Scale-down's watches and writes."""
