"""What the end-to-end tests drive echod with. docs/testing.md gives an overview."""
