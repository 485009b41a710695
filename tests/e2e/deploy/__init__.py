"""The files in deploy/, each with the real program that reads it."""
