"""One file a command. Each is also a function of the package, and imports only what it needs."""
