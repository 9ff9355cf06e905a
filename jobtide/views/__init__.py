"""What people and their monitoring see: the terminal, the web page, metrics and Events."""
