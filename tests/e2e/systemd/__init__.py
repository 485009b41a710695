"""echod as a service of a real systemd."""
